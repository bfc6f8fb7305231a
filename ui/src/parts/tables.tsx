import type { ReactNode } from "react";
import { setQuery, useRoute } from "../lib/route";
import { useKeptScroll } from "../lib/screen";
import { More } from "./controls";

const AT_ONCE = 250;

type Props = { headings: string[]; footer?: ReactNode; children: ReactNode };

/** Fills its view. The column without a heading holds each row's menu. */
export function Table({ headings, footer, children }: Props) {
  return (
    <div className="pane flush" ref={useKeptScroll(useRoute().path.join("/"))}>
      <table className="table">
        <thead>
          <tr>
            {headings.map((heading) => (
              <th key={heading}>{heading || <span className="unseen">Actions</span>}</th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
      {footer}
    </div>
  );
}

type LongProps<T> = { headings: string[]; items: T[]; row: (item: T) => ReactNode };

/** The first of the items that a search has found, and a button for more. */
export function LongTable<T>({ headings, items, row }: LongProps<T>) {
  const shown = Number(useRoute().query.get("shown")) || AT_ONCE;
  if (items.length === 0) return <p className="loading">No match</p>;
  return (
    <Table
      headings={headings}
      footer={<More left={items.length - shown} onClick={() => setQuery("shown", String(shown + AT_ONCE))} />}
    >
      {items.slice(0, shown).map(row)}
    </Table>
  );
}
