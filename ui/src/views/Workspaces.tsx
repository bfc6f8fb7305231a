import { useQuery } from "@tanstack/react-query";
import { FolderGit2 } from "lucide-react";
import { memo, useState } from "react";
import { useChange, useCommand } from "../api/changes";
import { answer, api, type Schemas } from "../api/client";
import { useIsOwner } from "../api/queries";
import { useSnapshot, WORKSPACES } from "../api/snapshots";
import { Adder } from "../forms/Adder";
import { useDraft } from "../forms/draft";
import { Field } from "../forms/Field";
import { Form } from "../forms/Form";
import { setQuery } from "../lib/route";
import { Ago } from "../parts/Ago";
import { CardLink } from "../parts/CardLinks";
import { GitCounts } from "../parts/git";
import { Loaded } from "../parts/Loaded";
import { Empty, Header } from "../parts/layout";
import { Menu } from "../parts/overlays";
import { Pill } from "../parts/Pill";
import { useSearch } from "../parts/search";
import { LongTable } from "../parts/tables";

export function Workspaces() {
  const workspaces = useQuery(WORKSPACES);
  const isOwner = useIsOwner();
  const search = useSearch("Search workspaces");
  // Rows read only their own git state, and a search has to know every branch.
  const snapshots = useQuery({
    queryKey: ["branches"],
    queryFn: async () => (await answer(api.POST("/api/snapshots", { body: {} }))).snapshots,
    enabled: search.isOn,
  }).data;
  const [added, setAdded] = useState<number>();
  const showAdded = (id: number) => {
    setQuery("search", "");
    setAdded(id);
    document.querySelector(".pane")?.scrollTo(0, 0);
  };
  return (
    <>
      <Header title="Workspaces">
        {search.field}
        {isOwner && (
          <Adder title="Add workspace">
            {(close) => (
              <NewWorkspace
                onDone={({ id }) => {
                  close();
                  showAdded(id);
                }}
              />
            )}
          </Adder>
        )}
      </Header>
      <Loaded query={workspaces}>
        {(all) =>
          all.length === 0 ? (
            <Empty icon={FolderGit2} title="No workspaces yet">
              Each card's worktree shows here, with its live git state. You can add checkouts of your own too.
            </Empty>
          ) : (
            <LongTable
              headings={["Workspace", "Branch", "Against its base", "State", "Read", ""]}
              items={all
                .filter(({ id, path, project, runner, card }) =>
                  search.finds(path, project, runner, snapshots?.[id]?.branch, card ? `#${card}` : null),
                )
                .toSorted((a, b) => Number(b.id === added) - Number(a.id === added) || b.id - a.id)}
              row={(workspace) => <Row key={workspace.id} workspace={workspace} />}
            />
          )
        }
      </Loaded>
    </>
  );
}

function NewWorkspace({ onDone }: { onDone: (added: Schemas["WorkspaceView"]) => void }) {
  const draft = useDraft();
  const add = useChange(["workspaces"], async () => {
    const body = draft.changes<Schemas["NewWorkspace"]>();
    return (await answer(api.POST("/api/workspaces", { body }))) as Schemas["WorkspaceView"];
  });
  return (
    <Form draft={draft} change={add} verb="Add" onDone={onDone}>
      <Field label="Path" name="path" required placeholder="A git checkout on the server's machine" />
    </Form>
  );
}

const Row = memo(
  ({ workspace: { id, path, project, runner, card } }: { workspace: Schemas["WorkspaceView"] }) => {
    const latest = useSnapshot(id, runner);
    const snapshot = latest instanceof Error ? undefined : latest;
    const isOwner = useIsOwner();
    const remove = useCommand(["workspaces"], () =>
      answer(api.DELETE("/api/workspaces/{workspace_id}", { params: { path: { workspace_id: id } } })),
    );
    return (
      <tr>
        <td className="wide">
          <strong>{project}</strong> {card && <CardLink id={card} />} <small>on {runner}</small>
          <p className="why mono">{path}</p>
          {snapshot?.error && (
            <p className="why" data-tone="bad">
              {snapshot.error}
            </p>
          )}
          {snapshot?.fetch_error && (
            <p className="why" data-tone="warn">
              {snapshot.fetch_error}
            </p>
          )}
        </td>
        <td className="mono wraps">
          {snapshot &&
            (snapshot.branch ??
              (snapshot.detached ? `detached at ${snapshot.head?.slice(0, 8)}` : "unknown"))}
        </td>
        <td>
          <GitCounts snapshot={latest} />
        </td>
        <td>{snapshot && <Condition {...snapshot} />}</td>
        <td className="dim">{snapshot && <Ago at={snapshot.at} />}</td>
        <td className="end">
          {isOwner && !card && (
            <Menu label={`Actions of ${path}`} choices={[{ label: "Stop showing", act: remove.mutate }]} />
          )}
        </td>
      </tr>
    );
  },
);

function Condition({ dirty, upstream, unborn }: Schemas["Snapshot"]) {
  return (
    <span className="links">
      <Pill tone={dirty ? "warn" : "quiet"}>
        {dirty === null ? "unknown" : dirty ? "uncommitted" : "clean"}
      </Pill>
      {unborn && <Pill>no commits</Pill>}
      {upstream?.gone && <Pill tone="warn">upstream gone</Pill>}
      {Boolean(upstream?.ahead) && <Pill tone="busy">{upstream?.ahead} to push</Pill>}
      {Boolean(upstream?.behind) && <Pill tone="busy">{upstream?.behind} to pull</Pill>}
    </span>
  );
}
