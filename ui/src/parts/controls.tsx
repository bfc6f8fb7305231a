import { Check, Copy } from "lucide-react";
import { type ComponentProps, type ReactNode, useEffect, useState } from "react";
import { count } from "../lib/format";

export function Button({ kind, ...rest }: ComponentProps<"button"> & { kind?: "primary" | "danger" }) {
  return <button type="button" className={`button ${kind ?? ""}`} {...rest} />;
}

export const More = ({ left, onClick }: { left: number; onClick: () => void }) =>
  left > 0 && <Button onClick={onClick}>Show more ({count(left)} left)</Button>;

export const Labelled = ({ label, children }: { label: string; children: ReactNode }) => (
  // biome-ignore lint/a11y/noLabelWithoutControl: it is among the children
  <label className="field">
    <span>{label}</span>
    {children}
  </label>
);

export const Field = ({ label, ...rest }: ComponentProps<"input"> & { label: string }) => (
  <Labelled label={label}>
    <input autoComplete="off" spellCheck={false} {...rest} />
  </Labelled>
);

/** For text that may have line breaks, which a `Field` would drop. */
export const Area = ({ label, ...rest }: ComponentProps<"textarea"> & { label: string }) => (
  <Labelled label={label}>
    <textarea rows={1} spellCheck={false} {...rest} />
  </Labelled>
);

export function Tick({ label, ...rest }: ComponentProps<"input"> & { label: string }) {
  return (
    <label className="tick">
      <input type="checkbox" {...rest} /> {label}
    </label>
  );
}

/** A command or a secret, to be pasted elsewhere. */
export function Copyable({ text }: { text: string }) {
  const [copied, setCopied] = useState(false);
  useEffect(() => {
    const timer = copied ? setTimeout(() => setCopied(false), 2000) : undefined;
    return () => clearTimeout(timer);
  }, [copied]);
  const copy = () => navigator.clipboard.writeText(text).then(() => setCopied(true));
  return (
    <span className="copyable">
      <code>{text}</code>
      {isSecureContext && (
        <button type="button" className="icon" aria-label={copied ? "Copied" : "Copy"} onClick={copy}>
          {copied ? <Check /> : <Copy />}
        </button>
      )}
    </span>
  );
}
