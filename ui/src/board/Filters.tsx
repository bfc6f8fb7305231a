import { Search } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import { useChoices } from "../api/queries";
import { capital } from "../lib/format";
import { useKeys } from "../lib/keys";
import { setQuery, useRoute } from "../lib/route";
import { STATES } from "../parts/states";

const CHOSEN = ["state", "project", "agent", "runner"] as const;
export const FILTERS = ["search", ...CHOSEN] as const;
const TYPING_PAUSE = 120;

export function Filters() {
  const { query } = useRoute();
  const choices = useChoices().data;
  const asked = query.get("search") ?? "";
  const [search, setSearch] = useState(asked);
  const field = useRef<HTMLInputElement>(null);
  useKeys({ "/": () => field.current?.select() });
  useEffect(() => setSearch(asked), [asked]);
  useEffect(() => {
    const timer = setTimeout(() => setQuery("search", search), TYPING_PAUSE);
    return () => clearTimeout(timer);
  }, [search]);

  return (
    <search className="filters grow">
      <label className="search">
        <Search />
        <input
          ref={field}
          type="search"
          aria-label="Search cards"
          placeholder="Search"
          maxLength={200}
          value={search}
          onChange={(event) => setSearch(event.target.value)}
          onKeyDown={(event) => ["Enter", "Escape"].includes(event.key) && event.currentTarget.blur()}
        />
        <kbd>/</kbd>
      </label>
      {CHOSEN.map((name) => {
        const chosen = query.get(name) ?? "";
        const known = name === "state" ? Object.keys(STATES) : (choices?.[`${name}s`]?.toSorted() ?? []);
        const values = [...new Set([...known, chosen])].filter(Boolean);
        return (
          (values.length > 1 || chosen) && (
            <select
              key={name}
              aria-label={capital(name)}
              value={chosen}
              onChange={(event) => setQuery(name, event.target.value)}
            >
              <option value="">All {name}s</option>
              {values.map((value) => (
                <option key={value} value={value}>
                  {value}
                </option>
              ))}
            </select>
          )
        );
      })}
    </search>
  );
}
