import { useQuery } from "@tanstack/react-query";
import { useChange, useCommand } from "../api/changes";
import { answer, api, type Schemas } from "../api/client";
import { onKinds, useIsLive } from "../api/live";
import { RUNNERS, useIsOwner } from "../api/queries";
import { Adder } from "../forms/Adder";
import { useDraft } from "../forms/draft";
import { Fields } from "../forms/Field";
import { Form } from "../forms/Form";
import { moment, plural } from "../lib/format";
import { CardLinks } from "../parts/CardLinks";
import { Copyable } from "../parts/controls";
import { Failure, Loaded } from "../parts/Loaded";
import { Header } from "../parts/layout";
import { Menu } from "../parts/overlays";
import { Pill } from "../parts/Pill";
import { askFirst } from "../parts/questions";
import { Table } from "../parts/tables";

type Runner = Schemas["RunnerView"];

const READS = ["runners"];
const PRESENCE = { online: "good", offline: "bad", unknown: "warn" } as const;

export function Runners() {
  const runners = useQuery(RUNNERS);
  const pools = useQuery({
    queryKey: [...READS, "pools"],
    queryFn: () => answer(api.GET("/api/runners/pools")),
    meta: onKinds("runner.", "pool.", "card.moved"),
  });
  const load = useQuery({
    queryKey: ["load"],
    queryFn: () => answer(api.GET("/api/board/load")),
    meta: onKinds("run.started", "run.ended"),
  });
  return (
    <>
      <Header title="Runners">
        {useIsOwner() && <Adder title="Invite a runner">{() => <Invite />}</Adder>}
      </Header>
      <Failure error={pools.error} />
      <Loaded query={runners}>
        {(all) => (
          <Table headings={["Runner", "Presence", "Slots", "Running", "Agents", ""]}>
            {all.map((runner) => (
              <Row key={runner.name} runner={runner} cards={load.data && (load.data[runner.name] ?? [])} />
            ))}
            {pools.data?.items.map((pool) => (
              <PoolRow key={pool.name} {...pool} />
            ))}
          </Table>
        )}
      </Loaded>
    </>
  );
}

function Invite() {
  const draft = useDraft();
  const invite = useChange(READS, () =>
    answer(api.POST("/api/runners/invites", { body: draft.changes<Schemas["NewInvite"]>() })),
  );
  if (invite.data) {
    return (
      <div className="form">
        <p>
          {invite.data.expires_at
            ? `Run this on ${invite.data.name}. It is good once, until ${moment(invite.data.expires_at)}`
            : `Run this on each machine of ${invite.data.name}. It is good until you revoke the pool`}
          , and is not shown again. That machine must reach {invite.data.relays.join(" or ")}.
        </p>
        <Copyable text={`tilldawn runner up --invite ${invite.data.invite}`} />
      </div>
    );
  }
  return (
    <Form draft={draft} change={invite} verb="Invite">
      <Fields
        specs={[
          { name: "name", label: "Name", required: true },
          { name: "labels", label: "Labels", is_list: true, placeholder: "Such as: gpu, linux" },
          {
            name: "pool",
            label: "A pool",
            input: "checkbox",
            help: "Any number of machines can use the invite.",
          },
        ]}
      />
    </Form>
  );
}

function PoolRow({ name, labels, runners, waiting }: Schemas["PoolView"]) {
  const revoke = useCommand(READS, () =>
    answer(api.POST("/api/runners/{name}/revoke", { params: { path: { name } }, body: {} })),
  );
  const confirm = () =>
    askFirst(
      `Revoke the pool ${name}?`,
      "Its invite stops working, and its runners are revoked.",
      "Revoke",
      revoke.mutate,
    );
  return (
    <tr>
      <td className="wide">
        <strong>{name}</strong> <small>{labels.join(", ")}</small>
      </td>
      <td className="wraps" colSpan={4}>
        <Pill>pool</Pill> {plural(runners, "runner")}, {plural(waiting, "card")} waiting
      </td>
      <td className="end">
        {useIsOwner() && (
          <Menu label={`Actions of ${name}`} choices={[{ label: "Revoke", tone: "bad", act: confirm }]} />
        )}
      </td>
    </tr>
  );
}

function Row({ runner, cards }: { runner: Runner; cards?: number[] }) {
  const { name, labels, slots, agents, draining, invited_until } = runner;
  const presence = (useIsLive() && runner.presence) || "unknown";
  const params = { path: { name } };
  const command = useCommand(READS, (action: "drain" | "resume" | "revoke") =>
    answer<unknown>(api.POST(`/api/runners/{name}/${action}`, { params, body: {} })),
  );
  return (
    <tr>
      <td className="wide">
        <span className="links">
          <strong>{name}</strong>
          {labels.map((label) => (
            <Pill key={label}>{label}</Pill>
          ))}
        </span>
      </td>
      <td>
        {invited_until ? (
          <Pill>invited until {moment(invited_until)}</Pill>
        ) : (
          <Pill tone={PRESENCE[presence]}>{presence}</Pill>
        )}{" "}
        {draining && <Pill tone="warn">draining</Pill>}
        {runner.needs_upgrade && <Pill tone="bad">needs an upgrade</Pill>}
      </td>
      <td data-label="slots">{invited_until ? "unknown" : slots}</td>
      <td className="wraps" data-label="running">
        {cards ? cards.length > 0 ? <CardLinks ids={cards} /> : "nothing" : "unknown"}
      </td>
      <td data-label="agents">{invited_until ? "unknown" : agents?.join(", ") || "none"}</td>
      <td className="end">
        {useIsOwner() && (
          <Menu
            label={`Actions of ${name}`}
            choices={[
              !invited_until && {
                label: draining ? "Resume" : "Drain",
                act: () => command.mutate(draining ? "resume" : "drain"),
              },
              // A server's own runner lasts as long as that server is up.
              (runner.kind !== "built-in" || runner.presence === "offline") && {
                label: "Revoke",
                tone: "bad",
                act: () =>
                  askFirst(
                    `Revoke ${name}?`,
                    "Its runs stop, and it needs a new invite to come back.",
                    "Revoke",
                    () => command.mutate("revoke"),
                  ),
              },
            ]}
          />
        )}
      </td>
    </tr>
  );
}
