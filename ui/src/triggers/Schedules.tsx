import { useQuery } from "@tanstack/react-query";
import { CalendarClock } from "lucide-react";
import { useChange } from "../api/changes";
import { answer, api, everyItem, type Schemas } from "../api/client";
import { onKinds } from "../api/live";
import { useIsOwner, useMayWrite } from "../api/queries";
import { Adder } from "../forms/Adder";
import { useDraft } from "../forms/draft";
import { Field } from "../forms/Field";
import { Form } from "../forms/Form";
import { useRoute } from "../lib/route";
import { Loaded } from "../parts/Loaded";
import { Empty, Header } from "../parts/layout";
import { Table } from "../parts/tables";
import { Actions, Last, Next, READS, Schedule, ScheduleFields } from "./Schedule";
import { toastWarnings, withTemplate } from "./template";

const IS_SHIFT = { name: "is_shift", label: "Start a shift instead of a card", input: "checkbox" } as const;

export function Schedules() {
  const [, id] = useRoute().path;
  return id ? <Schedule id={Number(id)} /> : <AllSchedules />;
}

function AllSchedules() {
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
  const draft = useDraft({ keptAs: "new schedule" });
  const isShift = draft.text(IS_SHIFT) === "true";
  const add = useChange(READS, () => {
    type Typed = Schemas["NewSchedule"] & { is_shift?: boolean };
    const { is_shift, ...body } = isShift ? draft.changes<Typed>() : withTemplate<Typed>(draft);
    return answer(api.POST("/api/schedules", { body })).then(toastWarnings);
  });
  return (
    <Form draft={draft} change={add} verb="Add" onDone={onDone}>
      <ScheduleFields isShift={isShift}>{useIsOwner() && <Field {...IS_SHIFT} />}</ScheduleFields>
    </Form>
  );
}

function Row({ schedule }: { schedule: Schemas["ScheduleView"] }) {
  const { id, name, shift } = schedule;
  return (
    <tr>
      <td className="wide">
        <a href={`#/schedules/${id}`}>{name}</a>
        <p className="why">{shift ? `A shift until ${shift.until}` : `A card in ${schedule.project}`}</p>
      </td>
      <td className="wraps">
        {schedule.in_words}
        <p className="why">
          <code>{schedule.cron}</code> · {schedule.zone}
        </p>
      </td>
      <td data-label="next">
        <Next {...schedule} />
      </td>
      <td className="wraps" data-label="last">
        <Last {...schedule} />
      </td>
      <td className="end">
        <Actions {...schedule} />
      </td>
    </tr>
  );
}
