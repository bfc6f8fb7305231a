import { Scrolling } from "../parts/layout";

const KINDS: Record<string, string> = { "+": "added", "-": "removed" };

export function TextDiff({ label, diff }: { label: string; diff: string }) {
  // Neighbouring lines of one kind make one element, so that a long diff stays light.
  const stretches = [...diff.matchAll(/^(.).*(?:\n\1.*)*/gm)];
  return (
    <Scrolling className="text-diff" label={label}>
      {stretches.map(({ index, 0: text, 1: sign = "" }) => (
        <div key={index} className="line" data-kind={KINDS[sign]}>
          <code>{text}</code>
        </div>
      ))}
    </Scrolling>
  );
}
