import { ArrowLeft, type LucideIcon } from "lucide-react";
import type { ComponentProps, ReactNode } from "react";

export function Header({ title, children }: { title: string; children?: ReactNode }) {
  return (
    <header className="bar">
      <h1>{title}</h1>
      {children}
    </header>
  );
}

type ItemProps = { back: { href: string; label: string }; title: ReactNode; children: ReactNode };

/** For one card or one watch. */
export function ItemHeader({ back, title, children }: ItemProps) {
  return (
    <header className="bar item-bar">
      <a className="icon" href={back.href} aria-label={back.label}>
        <ArrowLeft />
      </a>
      <h1 className="grow clip">{title}</h1>
      {children}
    </header>
  );
}

export function Empty({
  icon: Icon,
  title,
  children,
}: {
  icon: LucideIcon;
  title: string;
  children?: ReactNode;
}) {
  return (
    <div className="empty">
      <Icon />
      <h2>{title}</h2>
      {children && <p>{children}</p>}
    </div>
  );
}

/** Names and values; a fact without a value is left out. */
export function FactList({ facts }: { facts: Record<string, ReactNode> }) {
  return (
    <dl className="facts">
      {Object.entries(facts)
        .filter(([, value]) => value)
        .map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

/** A part that may scroll, which the keyboard must therefore be able to reach. */
export function Scrolling({ label, ...rest }: ComponentProps<"section"> & { label: string }) {
  // biome-ignore lint/a11y/noNoninteractiveTabindex: see above
  return <section aria-label={label} tabIndex={0} {...rest} />;
}

const toEnd = (element: HTMLElement | null) => element?.scrollTo(0, element.scrollHeight);

/** A command's output. It opens at its end, where the error is. */
export const Output = (props: { label: string; children: ReactNode }) => (
  <Scrolling className="output" ref={toEnd} {...props} />
);
