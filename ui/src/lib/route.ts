// The address after `#` names the view, so the server needs to serve only `/`.

import { store } from "./store";

const address = store(location.hash);
addEventListener("hashchange", () => address.set(location.hash));

export function useRoute() {
  const [path = "", query] = address.use().split("?");
  return { path: path.split("/").slice(1), query: new URLSearchParams(query) };
}

export function go(to: string) {
  location.hash = to;
}

/** Changes one part of the address's query, without a new entry in the history. */
export function setQuery(name: string, value: string) {
  const [path, text] = location.hash.split("?");
  const query = new URLSearchParams(text);
  if (value) query.set(name, value);
  else query.delete(name);
  history.replaceState(null, "", `${path || "#/"}${query.size ? `?${query}` : ""}`);
  address.set(location.hash);
}

export const cardLink = (id: number, tab?: string) => `#/cards/${id}${tab ? `/${tab}` : ""}`;
export const runLink = (card: number, run: number) => `${cardLink(card, "transcript")}?run=${run}`;

/** The view, with its filters, that a card was opened from. It outlives a reload. */
export const listAddress = () => sessionStorage.getItem("list") ?? "#/";
export const cameFromInbox = () => listAddress().startsWith("#/inbox");

function noteList() {
  if (/^(#\/(?!cards\/)|$)/.test(location.hash)) sessionStorage.setItem("list", location.hash || "#/");
}
noteList();
address.subscribe(noteList);

/** The edit dialog is part of the address, so that advice can link to it. `flag` names the field to begin at. */
export function useEditing() {
  return {
    flag: useRoute().query.get("edit"),
    open: (flag = "all") => setQuery("edit", flag),
    close: () => setQuery("edit", ""),
  };
}
