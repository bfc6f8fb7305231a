import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Plus } from "lucide-react";
import { useEffect, useState } from "react";
import { answer, api, type Schemas } from "../api/client";
import { BOARD_NEWS, useMayWrite } from "../api/queries";
import { count } from "../lib/format";
import { useKeys } from "../lib/keys";
import { useRoute } from "../lib/route";
import { store } from "../lib/store";
import { Button, Header, Loaded } from "../parts/basics";
import { adding } from "./AddCard";
import { FILTERS, Filters } from "./Filters";
import { FirstUse } from "./FirstUse";
import { moveFocus } from "./focus";
import { Holds } from "./Holds";
import { Tile } from "./Tile";

type Column = Schemas["BoardColumn"];

const COLUMNS: Record<Column["name"], { title: string; empty: string }> = {
  attention: { title: "Needs you", empty: "Nothing needs you" },
  review: { title: "Review", empty: "Nothing to review" },
  running: { title: "Running", empty: "Nothing is running" },
  waiting: { title: "Waiting", empty: "Nothing is waiting" },
  closed: { title: "Closed", empty: "Nothing yet" },
};
const MORE = 100;
const MOST = 1000;

/** The board's address with its filters, to come back to. */
export const boardAddress = store("#/");

export function Board() {
  const address = useRoute().query;
  const filters = Object.fromEntries(FILTERS.map((name) => [name, address.get(name) ?? undefined]));
  const [shown, setShown] = useState<Partial<Record<Column["name"], number>>>({});
  const query = { ...filters, ...shown };
  const board = useQuery({
    queryKey: ["board", query],
    queryFn: () => answer(api.GET("/api/board", { params: { query } })),
    placeholderData: keepPreviousData,
    meta: BOARD_NEWS,
  });
  const mayWrite = useMayWrite();
  useEffect(() => boardAddress.set(address.size > 0 ? `#/?${address}` : "#/"));
  useKeys(moveFocus);
  const isFiltered = Object.values(filters).some(Boolean) || board.isPlaceholderData;

  return (
    <>
      <Header title="Board">
        <Filters />
        {mayWrite && (
          <Button kind="primary" onClick={() => adding.set(true)}>
            <Plus /> Add card <kbd>C</kbd>
          </Button>
        )}
      </Header>
      <Holds />
      <Loaded query={board}>
        {({ columns }) =>
          isFiltered || columns.some((column) => column.total > 0) ? (
            <div className="board" aria-busy={board.isPlaceholderData}>
              {columns.map((column) => (
                <Lane
                  key={column.name}
                  column={column}
                  empty={isFiltered ? "No match" : COLUMNS[column.name].empty}
                  onMore={() =>
                    setShown({ ...shown, [column.name]: Math.min(MOST, column.cards.length + MORE) })
                  }
                />
              ))}
            </div>
          ) : (
            <FirstUse />
          )
        }
      </Loaded>
    </>
  );
}

function Lane({ column, empty, onMore }: { column: Column; empty: string; onMore: () => void }) {
  const { title } = COLUMNS[column.name];
  const rest = column.total - column.cards.length;
  return (
    <section className="column" aria-label={title} data-column={column.name}>
      <h2>
        {title} <span>{count(column.total)}</span>
      </h2>
      <div className="tiles">
        {column.cards.map((card) => (
          <Tile key={card.id} card={card} />
        ))}
        {column.total === 0 && <p className="none">{empty}</p>}
        {rest > 0 &&
          (column.cards.length < MOST ? (
            <Button onClick={onMore}>Show more of {count(rest)}</Button>
          ) : (
            <p className="none">Search to find the other {count(rest)}</p>
          ))}
      </div>
    </section>
  );
}
