// The rows of a diff that are not code: a file's heading, a gap, an image, and what is left out.

import { type UseQueryResult, useQuery } from "@tanstack/react-query";
import { ChevronDown, ChevronRight, ChevronsDown, ChevronsUp } from "lucide-react";
import { useMemo } from "react";
import { bytes, count, plural } from "../lib/format";
import { Button, Tick } from "../parts/controls";
import { LineCounts } from "../parts/git";
import { Failure, Loaded } from "../parts/Loaded";
import { Pill } from "../parts/Pill";
import { type CardDiff, type Compared, type File, imageQuery } from "./queries";
import { changedLineEnds, type Gap, imageType } from "./rows";

const STEP = 20;
const ALL = Number.MAX_SAFE_INTEGER;

export const Size = ({ file }: { file: File }) =>
  file.omitted === "binary" ? (
    <small className="lines">{file.size === null ? "binary" : `binary, ${bytes(file.size)}`}</small>
  ) : (
    <LineCounts {...file} />
  );

type HeadingProps = {
  file: File;
  definesCheck: boolean;
  isFolded: boolean;
  isViewed: boolean;
  onFold: () => void;
  onView: () => void;
};

export function FileHeading({ file, definesCheck, isFolded, isViewed, onFold, onView }: HeadingProps) {
  const { path, old_path, status, old_mode, new_mode } = file;
  const lineEnds = useMemo(() => changedLineEnds(file), [file]);
  return (
    <div className="file" data-tone={definesCheck ? "warn" : undefined}>
      <button type="button" aria-expanded={!isFolded} onClick={onFold}>
        {isFolded ? <ChevronRight /> : <ChevronDown />}
        <strong>{old_path ? `${old_path} → ${path}` : path}</strong>
      </button>
      <span className="links grow">
        {definesCheck && <Pill tone="warn">defines the check</Pill>}
        {status !== "modified" && <Pill>{status}</Pill>}
        {old_mode !== new_mode && new_mode && (old_mode || new_mode !== "100644") && (
          <Pill tone="warn">mode {new_mode}</Pill>
        )}
        {lineEnds && <Pill tone="warn">line ends {lineEnds}</Pill>}
      </span>
      <Size file={file} />
      <Tick label="Viewed" aria-label={`Viewed ${path}`} checked={isViewed} onChange={onView} />
    </div>
  );
}

type GapProps = { gap: Gap; error: Error | null; onReveal: (top: number, bottom: number) => void };

export function GapRow({ gap: { hidden, header, isFirst, isLast }, error, onReveal }: GapProps) {
  const isLong = hidden === undefined || hidden > STEP;
  return (
    <>
      <div className="hunk">
        {isLong && !isFirst && (
          <button
            type="button"
            className="icon"
            aria-label={`Show ${STEP} lines below`}
            onClick={() => onReveal(STEP, 0)}
          >
            <ChevronsDown />
          </button>
        )}
        {isLong && !isLast && (
          <button
            type="button"
            className="icon"
            aria-label={`Show ${STEP} lines above`}
            onClick={() => onReveal(0, STEP)}
          >
            <ChevronsUp />
          </button>
        )}
        <button type="button" className="link" onClick={() => onReveal(ALL, 0)}>
          {hidden === undefined ? "Show the rest" : `Show ${plural(hidden, "line")}`}
        </button>
        <span className="clip">{header}</span>
      </div>
      <Failure error={error} />
    </>
  );
}

type OmittedProps = { file: File; asked?: Pick<UseQueryResult, "error" | "isPending">; onShow: () => void };

export function Omitted({ file, asked, onShow }: OmittedProps) {
  if (file.omitted === "binary") return <p className="omitted row">A binary file.</p>;
  const size = `${count(file.additions + file.deletions)} changed lines${file.size === null ? "" : `, in ${bytes(file.size)}`}`;
  return (
    <div className="omitted row">
      {asked && !asked.isPending && !asked.error ? (
        <span role="alert">{size}: too large to show here. Read it on the card's branch.</span>
      ) : (
        <>
          {size}.
          <Button disabled={asked?.isPending} onClick={onShow}>
            {asked?.isPending ? "Loading…" : "Show it"}
          </Button>
        </>
      )}
      <Failure error={asked?.error ?? null} />
    </div>
  );
}

type ImageProps = { diff: CardDiff; compared: Compared; file: File };

export const Images = (props: ImageProps) => (
  <div className="images">
    {props.file.status !== "added" && <Image {...props} side="old" />}
    {props.file.status !== "deleted" && <Image {...props} side="new" />}
  </div>
);

function Image({ diff, compared, file: { path }, side }: ImageProps & { side: "old" | "new" }) {
  const when = side === "old" ? "Before" : "After";
  return (
    <figure data-tone={side === "old" ? "bad" : "good"}>
      <figcaption>{when}</figcaption>
      <Loaded query={useQuery(imageQuery(diff, compared, path, side, imageType(path) ?? ""))}>
        {(url) => <img src={url} alt={`${when}: ${path}`} />}
      </Loaded>
    </figure>
  );
}
