import { useCommand } from "../api/changes";
import { ApiError, answering, NoAnswer, type Schemas } from "../api/client";
import { useIsOwner, useOptions, useViewer } from "../api/queries";
import { moment } from "../lib/format";
import { remedyFor } from "./remedies";

const COMMAND = /`tilldawn ([^`\n]+)`/;
const SERVER_TIME = /(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d) ([\w+-]+)/g;
const FLAG = /(?<![\w`-])--[a-z][a-z-]+(?: [A-Z][A-Z/a-z_]+\b)?/g;

/** A text of the server's, with its times in the browser's zone and a button for each command that it advises. */
export function Message({ text, card }: { text: string; card?: number }) {
  const zones = useViewer()?.zones;
  const local = text.replace(SERVER_TIME, (whole, day, time, zone) => {
    const east = zones?.[zone];
    return east === undefined ? whole : moment(Date.parse(`${day}T${time}Z`) - east * 1000);
  });
  return local
    .split(COMMAND)
    .map((part, index) =>
      index % 2 ? <Command key={`${index} ${part}`} command={part} card={card} /> : part,
    );
}

function Command({ command, card }: { command: string; card?: number }) {
  const remedy = remedyFor(command, card);
  const isOwner = useIsOwner();
  const post = useCommand(["card", "board", "watches"], (send: () => Promise<unknown>) => send());
  if (!remedy) return <code>tilldawn {command}</code>;
  return "href" in remedy ? (
    <a className="remedy" href={remedy.href}>
      {remedy.label}
    </a>
  ) : (
    <button
      type="button"
      className="remedy"
      disabled={!isOwner || post.isPending}
      onClick={() => post.mutate(remedy.post)}
    >
      {remedy.label}
    </button>
  );
}

/** Names a card option by its label. Advice to give any other flag is left out, since a button stands for it. */
export function withoutFlags(text: string, options: Schemas["OptionField"][]): string {
  const sentences = text.split(/(?<=[.!?] )(?=[A-Z`])/).map((sentence, index) => {
    if (COMMAND.test(sentence)) return sentence;
    let hasOther = false;
    const named = sentence.replace(FLAG, (flag) => {
      const label = options.find((option) => option.flag === flag.split(" ")[0])?.label;
      hasOther ||= !label;
      return label ? `“${label}”` : flag;
    });
    return hasOther && index > 0 ? "" : named;
  });
  return sentences.join("").trim();
}

export function ErrorText({ error }: { error: Error }) {
  const options = useOptions();
  const isBack = answering.use();
  if (error instanceof NoAnswer && isBack) return "That got no answer. The server is back: try again.";
  return <Message text={error instanceof ApiError ? withoutFlags(error.message, options) : error.message} />;
}
