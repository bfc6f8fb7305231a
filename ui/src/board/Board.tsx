import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Plus } from "lucide-react";
import { useState } from "react";
import { answer, api, type Schemas } from "../api/client";
import { BOARD_NEWS, useMayWrite } from "../api/queries";
import { Import } from "../backlog/Import";
import { NewPlan } from "../backlog/Plan";
import { count } from "../lib/format";
import { useKeys } from "../lib/keys";
import { setQuery, useRoute } from "../lib/route";
import { useKeptScroll } from "../lib/screen";
import { Button, More } from "../parts/controls";
import { Loaded } from "../parts/Loaded";
import { Header } from "../parts/layout";
import { Menu } from "../parts/overlays";
import { adding } from "./AddCard";
import { FILTERS, Filters } from "./Filters";
import { FirstUse } from "./FirstUse";
import { moveFocus } from "./focus";
import { Holds } from "./Holds";
import { Tile } from "./Tile";

type BoardColumn = Schemas["BoardColumn"];

const COLUMNS: Record<BoardColumn["name"], { title: string; empty: string }> = {
  attention: { title: "Needs you", empty: "Nothing needs you" },
  review: { title: "Review", empty: "Nothing to review" },
  running: { title: "Running", empty: "Nothing is running" },
  waiting: { title: "Waiting", empty: "Nothing is waiting" },
  closed: { title: "Closed", empty: "Nothing yet" },
};
const MORE = 100;
const MOST = 1000;

export function Board() {
  const address = useRoute().query;
  const filters = Object.fromEntries(FILTERS.map((name) => [name, address.get(name) ?? undefined]));
  // In the address, so that going back to the board finds it as it was left.
  const shown = Object.fromEntries(
    Object.keys(COLUMNS).map((name) => [name, address.get(name) ?? undefined]),
  );
  const query = { ...filters, ...shown };
  const board = useQuery({
    queryKey: ["board", query],
    queryFn: () => answer(api.GET("/api/board", { params: { query } })),
    placeholderData: keepPreviousData,
    meta: BOARD_NEWS,
  });
  const mayWrite = useMayWrite();
  const [dialog, setDialog] = useState<"import" | "plan">();
  const keptScroll = useKeptScroll("board");
  useKeys(moveFocus);
  const isFiltered = Object.values(filters).some(Boolean) || board.isPlaceholderData;

  return (
    <>
      <Header title="Board">
        <Filters />
        {mayWrite && (
          <>
            <Button kind="primary" onClick={() => adding.set(true)}>
              <Plus /> Add card <kbd>c</kbd>
            </Button>
            <Menu
              label="Add many cards"
              choices={[
                { label: "Import a list", act: () => setDialog("import") },
                { label: "Plan a goal", act: () => setDialog("plan") },
              ]}
            />
          </>
        )}
      </Header>
      {dialog === "import" && <Import onClose={() => setDialog(undefined)} />}
      {dialog === "plan" && <NewPlan onClose={() => setDialog(undefined)} />}
      <Holds />
      <Loaded query={board}>
        {({ columns }) =>
          isFiltered || columns.some((column) => column.total > 0) ? (
            <>
              <Jumps columns={columns} />
              <div className="board" ref={keptScroll} aria-busy={board.isPlaceholderData}>
                {columns.map((column) => (
                  <Column
                    key={column.name}
                    column={column}
                    empty={isFiltered ? "No match" : COLUMNS[column.name].empty}
                    onMore={() => setQuery(column.name, String(Math.min(MOST, column.cards.length + MORE)))}
                  />
                ))}
              </div>
            </>
          ) : (
            <FirstUse />
          )
        }
      </Loaded>
    </>
  );
}

/** For a phone, where the columns stack. */
const Jumps = ({ columns }: { columns: BoardColumn[] }) => (
  <nav className="jumps" aria-label="Columns">
    {columns.map(({ name, total }) => (
      <button
        key={name}
        type="button"
        onClick={() => document.querySelector(`[data-column=${name}]`)?.scrollIntoView()}
      >
        <strong>{count(total)}</strong> {COLUMNS[name].title}
      </button>
    ))}
  </nav>
);

function Column({ column, empty, onMore }: { column: BoardColumn; empty: string; onMore: () => void }) {
  const { title } = COLUMNS[column.name];
  const rest = column.total - column.cards.length;
  return (
    <section className="column" aria-label={title} data-column={column.name}>
      <h2>
        {title} <span>{count(column.total)}</span>
      </h2>
      <div className="tiles" ref={useKeptScroll(column.name)}>
        {column.cards.map((card) => (
          <Tile key={card.id} card={card} />
        ))}
        {column.total === 0 && <p className="none">{empty}</p>}
        {column.cards.length < MOST ? (
          <More left={rest} onClick={onMore} />
        ) : (
          rest > 0 && <p className="none">Search to find the other {count(rest)}</p>
        )}
      </div>
    </section>
  );
}
