import { useQuery } from "@tanstack/react-query";
import { FolderGit2 } from "lucide-react";
import { memo, useState } from "react";
import { answer, api, type Schemas } from "../api/client";
import { useChange, useCommand, useViewer } from "../api/queries";
import { useSnapshot, WORKSPACES } from "../api/snapshots";
import { Adder } from "../parts/Adder";
import { Ago, CardLink, Empty, Field, Header, Loaded, Pill, Table } from "../parts/basics";
import { Form, type Typed } from "../parts/Form";
import { GitCounts } from "../parts/GitBadge";
import { Menu } from "../parts/overlays";
import { Some } from "../parts/Some";

export function Workspaces() {
  const workspaces = useQuery(WORKSPACES);
  const isOwner = useViewer()?.is_owner;
  const [search, setSearch] = useState("");
  const found =
    workspaces.data?.filter(({ path, project }) => `${path} ${project}`.toLowerCase().includes(search)) ?? [];
  return (
    <>
      <Header title="Workspaces">
        <span className="grow">
          <input
            type="search"
            aria-label="Search workspaces"
            placeholder="Search"
            onChange={(event) => setSearch(event.target.value.toLowerCase())}
          />
        </span>
        {isOwner && <Adder title="Add workspace">{(close) => <NewWorkspace onDone={close} />}</Adder>}
      </Header>
      <Loaded query={workspaces}>
        {(all) =>
          all.length === 0 ? (
            <Empty icon={FolderGit2} title="No workspaces yet">
              Each card's worktree shows here, with its live git state. You can add checkouts of your own too.
            </Empty>
          ) : (
            <Some of={found}>
              {(shown) => (
                <Table headings={["Checkout", "Branch", "Against its base", "State", "Read", ""]}>
                  {shown.map((workspace) => (
                    <Row key={workspace.id} workspace={workspace} />
                  ))}
                </Table>
              )}
            </Some>
          )
        }
      </Loaded>
    </>
  );
}

function NewWorkspace({ onDone }: { onDone: () => void }) {
  const add = useChange(["workspaces"], (form: Typed) =>
    answer(api.POST("/api/workspaces", { body: { path: form.text("path") ?? "" } })),
  );
  return (
    <Form change={add} verb="Add" onDone={onDone}>
      <Field label="Path" name="path" required hint="A git checkout on the server's machine." />
    </Form>
  );
}

const Row = memo(
  ({ workspace: { id, path, project, runner, card } }: { workspace: Schemas["WorkspaceView"] }) => {
    const latest = useSnapshot(id, runner);
    const snapshot = latest instanceof Error ? undefined : latest;
    const isOwner = useViewer()?.is_owner;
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
