import { useQuery } from "@tanstack/react-query";
import { Bot } from "lucide-react";
import { answer, api } from "../api/client";
import { onKinds } from "../api/live";
import { useAgents } from "../api/queries";
import { Holds } from "../board/Holds";
import { count, dollars } from "../lib/format";
import { Loaded } from "../parts/Loaded";
import { Empty, Header } from "../parts/layout";
import { Pill } from "../parts/Pill";
import { Table } from "../parts/tables";

const percent = (share: number) => `${Math.round(share * 100)}%`;

export function Agents() {
  const record = useQuery({
    queryKey: ["record"],
    queryFn: () => answer(api.GET("/api/agents/record")),
    meta: onKinds("card.moved"),
  });
  return (
    <>
      <Header title="Agents" />
      <Holds />
      <Loaded query={useAgents()}>
        {(agents) => (
          <p className="strip links">
            {agents.length === 0 && "No agent was found."}
            {agents.map(({ name, runners, holds }) => (
              <Pill key={name} tone={holds.length > 0 ? "warn" : "good"}>
                {name} on {runners.join(", ") || "no runner"}
              </Pill>
            ))}
          </p>
        )}
      </Loaded>
      <Loaded query={record}>
        {({ items }) =>
          items.length === 0 ? (
            <Empty icon={Bot} title="No record yet">
              It shows how often each agent's work was merged as it was, sent back or dropped.
            </Empty>
          ) : (
            <Table
              headings={[
                "Agent",
                "Cards",
                "Merged as it was",
                "Sent back first",
                "Dropped",
                "Cost of a merge",
              ]}
            >
              {items.map(({ agent, model, cards, merged_as_is, sent_back, dropped, cost_per_merge_usd }) => (
                <tr key={`${agent} ${model}`}>
                  <td className="wide">
                    <strong>{agent}</strong> <small>{model ?? "its default model"}</small>
                  </td>
                  <td data-label="cards">{count(cards)}</td>
                  <td data-label="merged as it was">{percent(merged_as_is)}</td>
                  <td data-label="sent back first">{percent(sent_back)}</td>
                  <td data-label="dropped">{percent(dropped)}</td>
                  <td data-label="cost of a merge">{dollars(cost_per_merge_usd)}</td>
                </tr>
              ))}
            </Table>
          )
        }
      </Loaded>
    </>
  );
}
