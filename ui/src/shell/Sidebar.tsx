import { Sunrise } from "lucide-react";
import { useLayoutEffect } from "react";
import { useCommand } from "../api/changes";
import { answer, api } from "../api/client";
import { forgetKey } from "../api/key";
import { useIsLive } from "../api/live";
import { useAlerts, useShift, useViewer } from "../api/queries";
import { moment, ZONE } from "../lib/format";
import { go } from "../lib/route";
import { useIsPhone } from "../lib/screen";
import { useKept } from "../lib/store";
import { Menu } from "../parts/overlays";
import { Pill } from "../parts/Pill";
import { useWaitingCount } from "../review/queries";
import { VIEWS } from "./views";

const THEMES = { light: "Light theme", dark: "Dark theme", system: "The system's theme" };

export function Sidebar({ current, onKeys }: { current?: string; onKeys: () => void }) {
  const viewer = useViewer();
  const shift = useShift().data?.shift;
  const open = useAlerts({ all: false });
  const alerts = open.error ? "?" : open.data?.length;
  const isLive = useIsLive();
  const isPhone = useIsPhone();
  const waiting = useWaitingCount();
  const [theme, setTheme] = useKept("theme", "system");
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
    document.title = alerts ? `(${alerts}) tilldawn` : "tilldawn";
  }, [theme, alerts]);
  const signOut = useCommand([], async () => {
    await answer(api.POST("/api/sign-out", { body: {} }));
    forgetKey();
    location.reload();
  });

  return (
    <nav className="sidebar" aria-label="Views">
      <span className="brand">
        <Sunrise className="logo" /> tilldawn
      </span>
      {VIEWS.filter(({ isMain }) => isMain || !isPhone).map(({ path, name, icon: Icon }) => (
        <a key={path} href={`#/${path}`} aria-current={path === current ? "page" : undefined}>
          <Icon />
          <span className="name">{name}</span>
          {path === "alerts" && Boolean(alerts) && <Pill tone="bad">{alerts}</Pill>}
          {path === "inbox" && Boolean(waiting) && <Pill>{waiting}</Pill>}
          {path === "night" && shift && <small>until {moment(shift.deadline)}</small>}
        </a>
      ))}
      <footer>
        <span className="grow clip">
          <i className="dot" data-tone={isLive ? "good" : "bad"} /> {isLive ? "Live" : "Not live"}
          {viewer && ` · ${viewer.name}${viewer.read_only ? ", read-only" : ""}`}
          <small title="Every time on the page is in this zone">Times in {ZONE}</small>
        </span>
        <Menu
          label={isPhone ? "More" : "Settings"}
          choices={[
            ...VIEWS.map(
              ({ path, name, isMain }) => isPhone && !isMain && { label: name, act: () => go(`#/${path}`) },
            ),
            ...Object.entries(THEMES)
              .filter(([name]) => name !== theme)
              .map(([name, label]) => ({ label, act: () => setTheme(name) })),
            !isPhone && { label: "Keys", act: onKeys },
            { label: "Sign out", act: signOut.mutate },
          ]}
        />
      </footer>
    </nav>
  );
}
