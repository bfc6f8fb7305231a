import { Check, Copy } from "lucide-react";
import { type ComponentProps, useEffect, useState } from "react";
import { count } from "../lib/format";

type ButtonProps = ComponentProps<"button"> & { kind?: "primary" | "danger" };

/** It ignores the second click of a double click, which may land on what the first one has put there. */
export function Button({ kind, onClick, ...rest }: ButtonProps) {
  return (
    <button
      type="button"
      className={`button ${kind ?? ""}`}
      onClick={(event) => (event.detail > 1 ? event.preventDefault() : onClick?.(event))}
      {...rest}
    />
  );
}

export const More = ({ left, onClick }: { left: number; onClick: () => void }) =>
  left > 0 && <Button onClick={onClick}>Show more ({count(left)} left)</Button>;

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
