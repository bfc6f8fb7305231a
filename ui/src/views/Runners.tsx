import { useQuery } from "@tanstack/react-query";
import { useChange, useCommand } from "../api/changes";
import { answer, api, type Schemas } from "../api/client";
import { onKinds, useIsLive } from "../api/live";
import { RUNNERS, useIsOwner } from "../api/queries";
import { moment } from "../lib/format";
import { Adder } from "../parts/Adder";
import { CardLinks } from "../parts/CardLinks";
import { Copyable, Field } from "../parts/controls";
import { Form, type Typed } from "../parts/Form";
import { Loaded } from "../parts/Loaded";
import { Header } from "../parts/layout";
import { Menu } from "../parts/overlays";
import { Pill } from "../parts/Pill";
import { Table } from "../parts/tables";

type Runner = Schemas["RunnerView"];

const READS = ["runners"];
const PRESENCE = { online: "good", offline: "bad", unknown: "warn" } as const;

export function Runners() {
  const runners = useQuery(RUNNERS);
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
      <Loaded query={runners}>
        {(all) => (
          <Table headings={["Runner", "Presence", "Slots", "Running", "Agents", ""]}>
            {all.map((runner) => (
              <Row key={runner.name} runner={runner} cards={load.data && (load.data[runner.name] ?? [])} />
            ))}
          </Table>
        )}
      </Loaded>
    </>
  );
}

function Invite() {
  const invite = useChange(READS, (form: Typed) =>
    answer(
      api.POST("/api/runners/invites", {
        body: { name: form.text("name") ?? "", labels: form.list("labels") },
      }),
    ),
  );
  if (invite.data) {
    return (
      <div className="form">
        <p>
          Run this on {invite.data.name}. It is good once, until {moment(invite.data.expires_at)}, and is not
          shown again. That machine must reach {invite.data.relays.join(" or ")}.
        </p>
        <Copyable text={`tilldawn runner up --invite ${invite.data.invite}`} />
      </div>
    );
  }
  return (
    <Form change={invite} verb="Invite">
      <div className="fields">
        <Field label="Name" name="name" required />
        <Field label="Labels" name="labels" placeholder="Such as: gpu, linux" />
      </div>
    </Form>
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
              {
                label: draining ? "Resume" : "Drain",
                act: () => command.mutate(draining ? "resume" : "drain"),
              },
              {
                label: "Revoke",
                tone: "bad",
                act: () =>
                  confirm(`Revoke ${name}? Its runs stop, and it needs a new invite to come back.`) &&
                  command.mutate("revoke"),
              },
            ]}
          />
        )}
      </td>
    </tr>
  );
}
