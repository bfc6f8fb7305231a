import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Plus } from "lucide-react";
import { useEffect, useState } from "react";
import { answer, api, type Schemas } from "../api/client";
import { BOARD_NEWS, useMayWrite } from "../api/queries";
import { count } from "../lib/format";
import { useKeys } from "../lib/keys";
import { boardAddress, useRoute } from "../lib/route";
import { Button, More } from "../parts/controls";
import { Loaded } from "../parts/Loaded";
import { Header } from "../parts/layout";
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
  const [shown, setShown] = useState<Partial<Record<BoardColumn["name"], number>>>({});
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
            <Plus /> Add card <kbd>c</kbd>
          </Button>
        )}
      </Header>
      <Holds />
      <Loaded query={board}>
        {({ columns }) =>
          isFiltered || columns.some((column) => column.total > 0) ? (
            <div className="board" aria-busy={board.isPlaceholderData}>
              {columns.map((column) => (
                <Column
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

function Column({ column, empty, onMore }: { column: BoardColumn; empty: string; onMore: () => void }) {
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
        {column.cards.length < MOST ? (
          <More left={rest} onClick={onMore} />
        ) : (
          rest > 0 && <p className="none">Search to find the other {count(rest)}</p>
        )}
      </div>
    </section>
  );
}
