import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { useChange, useCommand } from "../api/changes";
import { answer, api, type Schemas } from "../api/client";
import { onKinds } from "../api/live";
import { useMayWrite } from "../api/queries";
import { duration } from "../lib/format";
import { Ago } from "../parts/Ago";
import { Button } from "../parts/controls";
import { Form, type Typed } from "../parts/Form";
import { Loaded } from "../parts/Loaded";
import { FactList, ItemHeader } from "../parts/layout";
import { Menu, Modal } from "../parts/overlays";
import { Pill } from "../parts/Pill";
import { History } from "./History";
import { TargetFields, watchOf } from "./TargetFields";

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
            <History watch={id} />
          </div>
        </>
      )}
    </Loaded>
  );
}

function Heading({ watch }: { watch: WatchView }) {
  const [isEditing, setEditing] = useState(false);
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
          <Button disabled={command.isPending} onClick={() => command.mutate("poll")}>
            Poll now
          </Button>
          <Menu
            label="More actions"
            choices={[
              { label: "Edit", act: () => setEditing(true) },
              {
                label: isPaused ? "Resume" : "Pause",
                act: () => command.mutate(isPaused ? "resume" : "pause"),
              },
              {
                label: "End",
                tone: "bad",
                act: () => confirm("End this watch for good?") && command.mutate("end"),
              },
            ]}
          />
        </>
      )}
      {isEditing && <Edit watch={watch} onClose={() => setEditing(false)} />}
    </ItemHeader>
  );
}

function Edit({ watch: current, onClose }: { watch: WatchView; onClose: () => void }) {
  const [watch] = useState(current);
  const edit = useChange(READS, (form: Typed) => {
    const card = form.isChanged("prompt") ? { prompt: form.text("prompt") ?? "" } : undefined;
    const body = { ...form.changed(watchOf(form)), card };
    return answer(api.PATCH("/api/watches/{watch_id}", { ...ofWatch(watch.id), body }));
  });
  return (
    <Modal title="Edit the watch" onClose={onClose}>
      <Form change={edit} verb="Save" onDone={onClose}>
        <TargetFields watch={watch} />
        <textarea
          name="prompt"
          className="prompt"
          aria-label="Prompt"
          required
          defaultValue={String(watch.card.prompt)}
        />
      </Form>
    </Modal>
  );
}

function Facts({ url, select, ignore, require, every, due_at, card, cards_today, project }: WatchView) {
  const facts = {
    Address: <code>{url}</code>,
    Compares: select && <code>{select}</code>,
    Ignores: ignore.length > 0 && <code>{ignore.join("\n")}</code>,
    Requires: require && <code>{require}</code>,
    Every: duration(every),
    "Next poll": due_at && <Ago at={due_at} />,
    Prompt: String(card.prompt),
    Cards: `${cards_today} today, in ${project}`,
  };
  return <FactList facts={facts} />;
}
