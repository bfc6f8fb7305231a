import { Sunrise } from "lucide-react";
import { useCommand } from "../api/changes";
import { answer, api } from "../api/client";
import { useAgents, useIsOwner, useMayWrite } from "../api/queries";
import { Button, Copyable } from "../parts/controls";
import { Loaded } from "../parts/Loaded";
import { Pill } from "../parts/Pill";
import { adding } from "./AddCard";

export function FirstUse() {
  const [mayWrite, isOwner] = [useMayWrite(), useIsOwner()];
  const demo = useCommand(["board"], () => answer(api.POST("/api/demo", { body: {} })));
  return (
    <div className="pane">
      <div className="welcome">
        <Sunrise className="logo" />
        <h2>
          Give it work in the evening.
          <br />
          Read the truth in the morning.
        </h2>
        <ol className="steps panel">
          <li>
            <h3>Agents</h3>
            <Loaded query={useAgents()}>
              {(agents) =>
                agents.length > 0 ? (
                  <p className="links">
                    Found:
                    {agents.map(({ name, runners }) => (
                      <Pill key={name} tone="good">
                        {name} on {runners.join(", ")}
                      </Pill>
                    ))}
                  </p>
                ) : (
                  <p>
                    No agent was found. Put <code>claude</code> or <code>codex</code> on the PATH and restart
                    the server. Shell commands work as cards already.
                  </p>
                )
              }
            </Loaded>
          </li>
          <li>
            <h3>Add a card</h3>
            <p>Each card gets a branch and a worktree of its own. From inside a repository:</p>
            <Copyable text={'tilldawn add "Fix the flaky test" --check "make test"'} />
            {mayWrite && (
              <Button kind="primary" onClick={() => adding.set(true)}>
                Add the first card
              </Button>
            )}
          </li>
          <li>
            <h3>Or watch a demo</h3>
            <p>
              A short night in a scratch repository, with plain commands in place of agents. It costs nothing.
            </p>
            <Button disabled={!isOwner || demo.isPending} onClick={() => demo.mutate()}>
              Start the demo
            </Button>
          </li>
        </ol>
      </div>
    </div>
  );
}
