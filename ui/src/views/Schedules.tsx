import { useQuery } from "@tanstack/react-query";
import { CalendarClock } from "lucide-react";
import { useState } from "react";
import { useChange, useCommand } from "../api/changes";
import { answer, api, everyItem, type Schemas } from "../api/client";
import { onKinds } from "../api/live";
import { useMayWrite } from "../api/queries";
import { CardFields, cardOf } from "../board/CardFields";
import { moment } from "../lib/format";
import { ShiftFields, shiftOf } from "../night/ShiftFields";
import { Adder } from "../parts/Adder";
import { Ago } from "../parts/Ago";
import { CardLink } from "../parts/CardLinks";
import { Field, Tick } from "../parts/controls";
import { Form, type Typed } from "../parts/Form";
import { Loaded } from "../parts/Loaded";
import { Empty, Header } from "../parts/layout";
import { Menu } from "../parts/overlays";
import { Pill, type Tone } from "../parts/Pill";
import { Table } from "../parts/tables";

const READS = ["schedules"];
const RESULTS: Record<Schemas["OccurrenceResult"], Tone> = {
  made: "good",
  made_up: "good",
  skipped: "quiet",
  missed: "warn",
  failed: "bad",
};

export function Schedules() {
  const schedules = useQuery({
    queryKey: READS,
    queryFn: () => everyItem((query) => answer(api.GET("/api/schedules", { params: { query } }))),
    meta: onKinds("schedule."),
  });
  return (
    <>
      <Header title="Schedules">
        {useMayWrite() && <Adder title="Add schedule">{(close) => <NewSchedule onDone={close} />}</Adder>}
      </Header>
      <Loaded query={schedules}>
        {(all) =>
          all.length === 0 ? (
            <Empty icon={CalendarClock} title="No schedules yet">
              A schedule adds a card or starts a shift at set times.
            </Empty>
          ) : (
            <Table headings={["Schedule", "When", "Next", "Last", ""]}>
              {all.map((schedule) => (
                <Row key={schedule.id} schedule={schedule} />
              ))}
            </Table>
          )
        }
      </Loaded>
    </>
  );
}

function NewSchedule({ onDone }: { onDone: () => void }) {
  const [isShift, setShift] = useState(false);
  const add = useChange(READS, (form: Typed) => {
    const when = { name: form.text("name"), cron: form.text("cron") ?? "", zone: form.text("zone") };
    const what = isShift ? { shift: shiftOf(form) } : { card: cardOf(form) };
    return answer(api.POST("/api/schedules", { body: { ...when, ...what } }));
  });
  const kind = (
    <span className="grow">
      <Tick label="Start a shift instead of a card" checked={isShift} onChange={() => setShift(!isShift)} />
    </span>
  );
  return (
    <Form change={add} verb="Add" onDone={onDone} aside={kind}>
      <div className="fields three">
        <Field label="Cron" name="cron" required placeholder="0 2 * * mon-fri" />
        <Field
          label="Time zone"
          name="zone"
          defaultValue={Intl.DateTimeFormat().resolvedOptions().timeZone}
        />
        <Field label="Name" name="name" placeholder="Optional" />
      </div>
      {isShift ? <ShiftFields /> : <CardFields placeholder="What should be done each time?" />}
    </Form>
  );
}

function Row({ schedule }: { schedule: Schemas["ScheduleView"] }) {
  const { name, shift, paused, next_at, last_at, last_result, last_card } = schedule;
  const params = { path: { schedule_id: schedule.id } };
  const toggle = useCommand(READS, () =>
    answer(api.POST(`/api/schedules/{schedule_id}/${paused ? "resume" : "pause"}`, { params, body: {} })),
  );
  const remove = useCommand(READS, () => answer(api.DELETE("/api/schedules/{schedule_id}", { params })));
  return (
    <tr>
      <td className="wide">
        <strong>{name}</strong>
        <p className="why">{shift ? `A shift until ${shift.until}` : `A card in ${schedule.project}`}</p>
      </td>
      <td className="wraps">
        {schedule.in_words}
        <p className="why">
          <code>{schedule.cron}</code> {schedule.zone}
        </p>
      </td>
      <td data-label="next">{next_at ? moment(next_at) : <Pill>paused</Pill>}</td>
      <td className="wraps" data-label="last">
        {last_at && last_result ? (
          <>
            <Pill tone={RESULTS[last_result]}>{last_result.replace("_", " ")}</Pill>{" "}
            {last_card && <CardLink id={last_card} />} <Ago at={last_at} />
            <p className="why">{schedule.last_detail}</p>
          </>
        ) : (
          <span className="dim">never</span>
        )}
      </td>
      <td className="end">
        {useMayWrite() && (
          <Menu
            label={`Actions of ${name}`}
            choices={[
              { label: paused ? "Resume" : "Pause", act: toggle.mutate },
              { label: "Remove", tone: "bad", act: () => confirm(`Remove ${name}?`) && remove.mutate() },
            ]}
          />
        )}
      </td>
    </tr>
  );
}
