// Moves the focus between the board's tiles.

let owed = "";

/** For a tile's link. Its focus comes back when it does: in another column, or after the card was open. */
export function keepFocus(link: HTMLAnchorElement) {
  if (link.hash === owed) {
    owed = "";
    if (document.activeElement === document.body) link.focus({ preventScroll: true });
  }
  return () => {
    if (document.activeElement === link) owed = link.hash;
  };
}

function step(across: number, down: number) {
  const columns = [...document.querySelectorAll(".column")]
    .map((column) => [...column.querySelectorAll<HTMLElement>(".tile h3 a")])
    .filter((tiles) => tiles.length > 0);
  const focused = document.activeElement as HTMLElement;
  const x = columns.findIndex((tiles) => tiles.includes(focused));
  const y = columns[x]?.indexOf(focused) ?? 0;
  const tiles = x < 0 ? columns[0] : columns[x + across];
  const next = x < 0 ? tiles?.[0] : tiles?.[Math.min(y + down, tiles.length - 1)];
  next?.focus({ preventScroll: true });
  next?.closest(".tile")?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

const left = () => step(-1, 0);
const right = () => step(1, 0);
const up = () => step(0, -1);
const down = () => step(0, 1);

export const moveFocus = {
  h: left,
  j: down,
  k: up,
  l: right,
  ArrowLeft: left,
  ArrowDown: down,
  ArrowUp: up,
  ArrowRight: right,
};
