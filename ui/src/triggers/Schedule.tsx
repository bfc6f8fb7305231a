import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { useCommand } from "../api/changes";
import { answer, api, type Schemas } from "../api/client";
import { onKinds } from "../api/live";
import { useIsOwner, useMayWrite } from "../api/queries";
import { Fields } from "../forms/Field";
import { useForm } from "../forms/Form";
import { factsOf } from "../forms/facts";
import { shiftSpecs } from "../forms/shift";
import type { Spec } from "../forms/specs";
import { moment, ZONE } from "../lib/format";
import { Ago } from "../parts/Ago";
import { CardLink } from "../parts/CardLinks";
import { Loaded } from "../parts/Loaded";
import { FactList, ItemHeader } from "../parts/layout";
import { Pill, type Tone } from "../parts/Pill";
import { Message } from "../text/Message";
import { EditTrigger, Template, TemplateFields, TriggerMenu, withTemplate } from "./template";

type View = Schemas["ScheduleView"];

export const READS = ["schedules"];
const RESULTS: Record<Schemas["OccurrenceResult"], Tone> = {
  made: "good",
  made_up: "good",
  skipped: "quiet",
  missed: "warn",
  failed: "bad",
};
const ofSchedule = (schedule_id: number) => ({ params: { path: { schedule_id } } });

export function Schedule({ id }: { id: number }) {
  const schedule = useQuery({
    queryKey: [...READS, id],
    queryFn: () => answer(api.GET("/api/schedules/{schedule_id}", ofSchedule(id))),
    meta: onKinds("schedule."),
  });
  return (
    <Loaded query={schedule}>
      {(found) => (
        <>
          <ItemHeader back={{ href: "#/schedules", label: "Back to the schedules" }} title={found.name}>
            <Actions {...found} />
          </ItemHeader>
          <div className="pane stack">
            <FactList
              facts={{
                When: `${found.in_words}, ${found.zone}`,
                Cron: <code>{found.cron}</code>,
                Next: <Next {...found} />,
                Last: <Last {...found} />,
                ...factsOf(shiftSpecs("shift.", found.zone), found),
              }}
            />
            {found.template && <Template card={found.template} />}
          </div>
          <EditTrigger
            title="Edit the schedule"
            editing={{ ...found, card: found.template }}
            reads={READS}
            save={(draft) =>
              answer(
                api.PATCH("/api/schedules/{schedule_id}", {
                  ...ofSchedule(id),
                  body: withTemplate<Schemas["ScheduleEdit"]>(draft),
                }),
              )
            }
          >
            <ScheduleFields of={found} isShift={found.shift !== null} />
          </EditTrigger>
        </>
      )}
    </Loaded>
  );
}

export function ScheduleFields({
  of,
  isShift,
  children,
}: {
  of?: View;
  isShift: boolean;
  children?: ReactNode;
}) {
  const zone: Spec = {
    name: "zone",
    label: "Time zone",
    required: true,
    initial: of ? undefined : ZONE,
    suggestions: Intl.supportedValuesOf("timeZone"),
  };
  const chosenZone = useForm().draft.text(zone);
  return (
    <>
      <Fields
        three
        specs={[
          { name: "cron", label: "Cron", required: true, placeholder: "0 2 * * mon-fri" },
          zone,
          { name: "name", label: "Name", placeholder: "Optional" },
        ]}
      />
      {children}
      {isShift ? (
        <Fields three specs={shiftSpecs("shift.", chosenZone, !of)} />
      ) : (
        <TemplateFields of={of} placeholder="What should be done each time?" />
      )}
    </>
  );
}

export function Next({ next_at, not_before }: View) {
  if (!next_at) return <Pill>paused</Pill>;
  return (
    <time dateTime={next_at}>
      {not_before && "retry at "}
      {moment(next_at)}
    </time>
  );
}

export function Last({ last_at, last_result, last_detail, result_card }: View) {
  if (!last_at || !last_result) return <span className="dim">never</span>;
  return (
    <>
      <Pill tone={RESULTS[last_result]}>{last_result.replace("_", " ")}</Pill>{" "}
      {result_card && <CardLink id={result_card} />} <Ago at={last_at} />
      <p className="why">
        <Message text={last_detail ?? ""} />
      </p>
    </>
  );
}

export function Actions({ id, name, paused, limited }: View) {
  const mayWrite = useMayWrite();
  const mayRun = useIsOwner() || limited;
  const post = (action: "pause" | "resume" | "run") =>
    answer(api.POST(`/api/schedules/{schedule_id}/${action}`, { ...ofSchedule(id), body: {} }));
  const run = useCommand(READS, () => post("run"));
  if (!mayWrite) return null;
  return (
    <TriggerMenu
      name={name}
      address={`#/schedules/${id}`}
      isPaused={paused}
      reads={READS}
      post={post}
      remove={() => answer(api.DELETE("/api/schedules/{schedule_id}", ofSchedule(id)))}
      more={mayRun && { label: "Run now", act: run.mutate }}
    />
  );
}
