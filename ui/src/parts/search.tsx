import { folded } from "../lib/format";
import { setQuery, useRoute } from "../lib/route";

/** A field for a view's header, and whether some texts hold every word that was typed there. */
export function useSearch(label: string) {
  const sought = useRoute().query.get("search") ?? "";
  const words = folded(sought).split(/\s+/).filter(Boolean);
  return {
    isOn: words.length > 0,
    field: (
      <span className="grow">
        <input
          type="search"
          aria-label={label}
          placeholder="Search"
          value={sought}
          onChange={(event) => setQuery("search", event.target.value)}
        />
      </span>
    ),
    finds(...texts: (string | null | undefined)[]) {
      const text = folded(texts.join(" "));
      return words.every((word) => (/^#\d+$/.test(word) ? texts.includes(word) : text.includes(word)));
    },
  };
}
