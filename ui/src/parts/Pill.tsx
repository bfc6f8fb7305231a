import type { ComponentProps } from "react";

export type Tone = "good" | "bad" | "warn" | "busy" | "ask" | "quiet";

export function Pill({ tone = "quiet", ...rest }: ComponentProps<"span"> & { tone?: Tone }) {
  return <span className="pill" data-tone={tone} {...rest} />;
}
