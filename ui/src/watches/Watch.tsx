import { useQuery } from "@tanstack/react-query";
import { useCommand } from "../api/changes";
import { answer, api, type Schemas } from "../api/client";
import { onKinds } from "../api/live";
import { useMayWrite } from "../api/queries";
import { factsOf } from "../forms/facts";
import { useEditing } from "../lib/route";
import { Ago } from "../parts/Ago";
import { Button } from "../parts/controls";
import { Loaded } from "../parts/Loaded";
import { FactList, ItemHeader } from "../parts/layout";
import { Menu } from "../parts/overlays";
import { Pill } from "../parts/Pill";
import { askFirst } from "../parts/questions";
import { EditTrigger, Template, TemplateFields, withTemplate } from "../triggers/template";
import { History } from "./History";
import { TargetFields, WATCH_SPECS } from "./TargetFields";

type WatchView = Schemas["WatchView"];

const READS = ["watches", "polls"];
const ofWatch = (watch_id: number) => ({ params: { path: { watch_id } } });

export function Watch({ id }: { id: number }) {
  const watch = useQuery({
    queryKey: ["watches", id],
    queryFn: () => answer(api.GET("/api/watches/{watch_id}", ofWatch(id))),
    meta: onKinds("watch."),
  });
  return (
    <Loaded query={watch}>
      {(found) => (
        <>
          <Heading watch={found} />
          <div className="pane stack">
            <Facts {...found} />
            <Template card={found.card} />
            <History watch={id} />
          </div>
        </>
      )}
    </Loaded>
  );
}

function Heading({ watch }: { watch: WatchView }) {
  const editing = useEditing();
  const patch = (body: Schemas["WatchEdit"]) =>
    answer(api.PATCH("/api/watches/{watch_id}", { ...ofWatch(watch.id), body }));
  const change = useCommand(READS, patch);
  const command = useCommand(READS, (action: "poll" | "pause" | "resume" | "end") =>
    answer<unknown>(api.POST(`/api/watches/{watch_id}/${action}`, { ...ofWatch(watch.id), body: {} })),
  );
  const mayChange = useMayWrite() && watch.state !== "ended";
  const isPaused = watch.state === "paused";
  return (
    <ItemHeader back={{ href: "#/watches", label: "Back to the watches" }} title={watch.name}>
      <Pill tone={watch.state === "active" ? "good" : "quiet"}>{watch.state}</Pill>
      {mayChange && (
        <>
          <Button disabled={command.isPending} onClick={() => command.mutate(isPaused ? "resume" : "poll")}>
            {isPaused ? "Resume" : "Poll now"}
          </Button>
          <Menu
            label="More actions"
            choices={[
              { label: "Edit", act: () => editing.open() },
              { label: "Take a new baseline", act: () => change.mutate({ new_baseline: true }) },
              watch.header_names.length > 0 && {
                label: "Remove its secret headers",
                act: () => change.mutate({ headers: {} }),
              },
              !isPaused && { label: "Pause", act: () => command.mutate("pause") },
              {
                label: "End",
                tone: "bad",
                act: () =>
                  askFirst("End this watch?", "It cannot be resumed. Its history stays.", "End it", () =>
                    command.mutate("end"),
                  ),
              },
            ]}
          />
          <EditTrigger
            title="Edit the watch"
            editing={watch}
            reads={READS}
            save={(draft) => patch(withTemplate(draft))}
          >
            <TargetFields watch={watch} />
            <TemplateFields of={watch} />
          </EditTrigger>
        </>
      )}
    </ItemHeader>
  );
}

function Facts(watch: WatchView) {
  const facts = {
    ...factsOf(WATCH_SPECS, { ...watch, name: null, headers: watch.header_names }),
    "Next poll": watch.due_at && <Ago at={watch.due_at} />,
    Cards: `${watch.cards_today} today`,
  };
  return <FactList facts={facts} />;
}
