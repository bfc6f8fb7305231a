import { useQuery } from "@tanstack/react-query";
import { Paperclip } from "lucide-react";
import { useState } from "react";
import { answer, api } from "../api/client";
import { Button } from "../parts/controls";
import { Loaded } from "../parts/Loaded";
import { Scrolling } from "../parts/layout";
import { Modal } from "../parts/overlays";
import { TextDiff } from "../watches/TextDiff";

/** The files that a trigger gave to a card, such as a watch's whole diff. */
export function Attachments({ card, names }: { card: number; names: string[] }) {
  const [opened, setOpened] = useState<string>();
  if (names.length === 0) return null;
  return (
    <div className="links">
      {names.map((name) => (
        <Button key={name} onClick={() => setOpened(name)}>
          <Paperclip /> {name}
        </Button>
      ))}
      {opened && (
        <Modal title={opened} onClose={() => setOpened(undefined)}>
          <Attachment card_id={card} name={opened} />
        </Modal>
      )}
    </div>
  );
}

function Attachment({ card_id, name }: { card_id: number; name: string }) {
  const file = useQuery({
    queryKey: ["attachment", card_id, name],
    queryFn: () =>
      answer(
        api.GET("/api/board/cards/{card_id}/attachment", { params: { path: { card_id }, query: { name } } }),
      ),
    refetchInterval: false,
  });
  return (
    <Loaded query={file}>
      {({ text }) =>
        name.endsWith(".diff") ? (
          <TextDiff label={name} diff={text} />
        ) : (
          <Scrolling className="output" label={name}>
            {text}
          </Scrolling>
        )
      }
    </Loaded>
  );
}
