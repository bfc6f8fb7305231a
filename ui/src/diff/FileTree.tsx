import { Check, Folder, FolderOpen, MessageSquare, ShieldAlert } from "lucide-react";
import { memo, useState } from "react";
import type { Tone } from "../parts/Pill";
import { Size } from "./FileRows";
import type { File } from "./queries";

const MARKS: Record<File["status"], [string, Tone]> = {
  added: ["A", "good"],
  deleted: ["D", "bad"],
  modified: ["M", "quiet"],
  renamed: ["R", "busy"],
};
const INDENT = 12;

type Facts = { isViewed: boolean; definesCheck: boolean; hasNotes: boolean };
type Props = {
  files: File[];
  current?: string;
  facts: (file: File) => Facts;
  onPick: (path: string) => void;
};

export function FileTree(props: Props) {
  return (
    <nav className="files" aria-label="Files">
      <Entries {...props} folder="" depth={0} />
    </nav>
  );
}

/** The longest folder that all the files are in. */
function sharedFolder(files: File[]) {
  let folder = files[0]?.path.replace(/[^/]*$/, "") ?? "";
  while (!files.every(({ path }) => path.startsWith(folder))) folder = folder.replace(/[^/]*\/$/, "");
  return folder;
}

type Level = { folder: string; depth: number };

/** In the order of the diff, where a folder's files are next to each other. */
function Entries({ files, folder, depth, ...rest }: Props & Level) {
  const groups = new Map<string, File[]>();
  for (const file of files) {
    const name = /^[^/]*\/?/.exec(file.path.slice(folder.length))?.[0] ?? "";
    groups.get(name)?.push(file) ?? groups.set(name, [file]);
  }
  return [...groups].map(([name, inside]) => {
    const file = inside[0] as File;
    return name.endsWith("/") ? (
      <Subfolder key={name} {...rest} files={inside} folder={folder} depth={depth} />
    ) : (
      <Leaf
        key={name}
        file={file}
        name={name}
        depth={depth}
        isCurrent={file.path === rest.current}
        onPick={rest.onPick}
        {...rest.facts(file)}
      />
    );
  });
}

function Subfolder({ folder, depth, ...rest }: Props & Level) {
  const [isOpen, setOpen] = useState(true);
  const own = sharedFolder(rest.files);
  return (
    <>
      <button
        type="button"
        className="dim"
        title={own}
        style={{ paddingLeft: 6 + depth * INDENT }}
        aria-expanded={isOpen}
        onClick={() => setOpen(!isOpen)}
      >
        {isOpen ? <FolderOpen /> : <Folder />}
        <span className="clip">{own.slice(folder.length, -1)}</span>
      </button>
      {isOpen && <Entries {...rest} folder={own} depth={depth + 1} />}
    </>
  );
}

type LeafProps = Facts &
  Pick<Props, "onPick"> & { file: File; name: string; depth: number; isCurrent: boolean };

const Leaf = memo(({ file, name, depth, isCurrent, isViewed, definesCheck, hasNotes, onPick }: LeafProps) => {
  const [letter, tone] = MARKS[file.status];
  const told = [
    file.path,
    file.status,
    definesCheck && "defines the check",
    hasNotes && "has comments",
    isViewed && "viewed",
  ];
  const label = told.filter(Boolean).join(", ");
  return (
    <button
      type="button"
      title={label}
      style={{ paddingLeft: 6 + depth * INDENT }}
      aria-current={isCurrent || undefined}
      onClick={() => onPick(file.path)}
    >
      {isViewed ? <Check data-tone="good" /> : <b data-tone={tone}>{letter}</b>}
      <span className={isViewed ? "grow clip dim" : "grow clip"}>{name}</span>
      {definesCheck && <ShieldAlert data-tone="warn" />}
      {hasNotes && <MessageSquare data-tone="ask" />}
      <Size file={file} />
      <span className="unseen">{label}</span>
    </button>
  );
});
