import { Compass } from "lucide-react";
import { useState } from "react";
import { connection } from "../api/live";
import { useAgents, useChoices, useMayWrite } from "../api/queries";
import type { Connection } from "../api/stream";
import { AddCard, adding } from "../board/AddCard";
import { CardView } from "../card/CardView";
import { useKeys } from "../lib/keys";
import { go, listAddress, useRoute } from "../lib/route";
import { Empty } from "../parts/layout";
import { Questions } from "../parts/questions";
import { Toasts } from "../parts/Toasts";
import { Banners } from "./Banners";
import { Boundary } from "./Boundary";
import { Shortcuts } from "./Shortcuts";
import { Sidebar } from "./Sidebar";
import { SignedOut } from "./SignedOut";
import { VIEWS, viewAt } from "./views";

export function App() {
  const state = connection.use()?.state;
  // Nothing is read before the stream is open, so no change can fall between the two.
  if (state === undefined) return <p className="loading">Connecting…</p>;
  if (state === "refused") return <SignedOut why="This browser's sign-in is no longer good." />;
  return <Shell state={state} />;
}

function Shell({ state }: { state: Connection["state"] }) {
  const [name = "", id, tab] = useRoute().path;
  const [showsKeys, setShowsKeys] = useState(false);
  const isAdding = adding.use();
  const mayWrite = useMayWrite();
  // Read ahead, so that a card can be added at once from any view.
  useAgents();
  useChoices();
  useKeys({
    ...Object.fromEntries(VIEWS.map(({ path, key }) => [key, () => go(`#/${path}`)])),
    c: () => adding.set(true),
    "?": () => setShowsKeys(true),
  });
  const View = VIEWS.find(({ path }) => path === name)?.View ?? Nowhere;

  return (
    <div className="shell" data-connection={state} data-view={name}>
      <Sidebar
        current={name === "cards" ? viewAt(listAddress())?.path : name}
        onKeys={() => setShowsKeys(true)}
      />
      <main>
        <Banners />
        <Boundary key={`${name}/${id}`}>
          {name === "cards" ? <CardView id={Number(id)} tab={tab} /> : <View />}
        </Boundary>
      </main>
      {isAdding && mayWrite && <AddCard />}
      {showsKeys && <Shortcuts onClose={() => setShowsKeys(false)} />}
      <Questions />
      <Toasts />
    </div>
  );
}

const Nowhere = () => <Empty icon={Compass} title="There is no such view" />;
