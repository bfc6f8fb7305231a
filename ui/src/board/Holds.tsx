import { useCommand } from "../api/changes";
import { answer, api } from "../api/client";
import { useAgents, useIsOwner } from "../api/queries";
import { moment } from "../lib/format";
import { Button } from "../parts/controls";
import { Message } from "../text/Message";

/** Agents that are given no cards for now. */
export function Holds() {
  const holds = useAgents().data?.flatMap((agent) => agent.holds) ?? [];
  const isOwner = useIsOwner();
  const resume = useCommand(["agents"], (name: string) =>
    answer(api.POST("/api/agents/{name}/resume", { params: { path: { name } }, body: {} })),
  );
  return holds.map(({ agent, runner, model, until, reason }) => (
    <div key={`${agent} ${runner} ${model}`} className="banner row" data-tone="warn">
      <span className="grow clip" title={reason}>
        <strong>
          {agent}
          {model && ` with ${model}`} is held on {runner} until {moment(until)}.
        </strong>{" "}
        <Message text={reason} />
      </span>
      {isOwner && <Button onClick={() => resume.mutate(agent)}>Try now</Button>}
    </div>
  ));
}
