import { useState } from "react";

/** A field for a view's header, and whether a text holds what was typed there. */
export function useSearch(label: string) {
  const [sought, setSought] = useState("");
  return {
    field: (
      <span className="grow">
        <input
          type="search"
          aria-label={label}
          placeholder="Search"
          onChange={(event) => setSought(event.target.value.toLowerCase())}
        />
      </span>
    ),
    finds: (text: string) => text.toLowerCase().includes(sought),
  };
}
