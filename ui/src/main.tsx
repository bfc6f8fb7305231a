import { QueryClientProvider } from "@tanstack/react-query";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { arrive, storedKey } from "./api/key";
import { cache, connect } from "./api/live";
import { App } from "./shell/App";
import { SignedOut } from "./shell/SignedOut";
import "./styles/index.css";

// First the font, which would otherwise take a connection of its own beside the page's three.
await Promise.allSettled([document.fonts.load("1em Inter")]);
const linkWasSpent = await arrive();
const key = storedKey();
if (key) connect(key);

createRoot(document.getElementById("root") as HTMLElement).render(
  <StrictMode>
    <QueryClientProvider client={cache}>
      {key ? (
        <App />
      ) : (
        <SignedOut why={linkWasSpent ? "That link was used already, or is too old." : undefined} />
      )}
    </QueryClientProvider>
  </StrictMode>,
);

// Signing in or out in one tab does so in all.
addEventListener("storage", () => storedKey() !== key && location.reload());
