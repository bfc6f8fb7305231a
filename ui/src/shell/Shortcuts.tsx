import { Modal } from "../parts/overlays";

const KEYS = [
  ["c", "Add a card"],
  ["/", "Search the board"],
  ["h j k l", "Move between cards; so do the arrow keys"],
  ["Enter", "Open the card"],
  ["t d r e", "In a card: transcript, diff, runs, events"],
  ["j k", "In a card: scroll"],
  ["f", "In a card: write a follow-up"],
  ["Esc", "Back to the board"],
  ["1 … 7", "Go to a view"],
  ["?", "Show this list"],
] as const;

export function Shortcuts({ onClose }: { onClose: () => void }) {
  return (
    <Modal title="Keys" onClose={onClose}>
      <dl className="facts">
        {KEYS.map(([keys, does]) => (
          <div key={keys}>
            <dt>{keys.split(" ").map((key) => (key === "…" ? " … " : <kbd key={key}>{key}</kbd>))}</dt>
            <dd>{does}</dd>
          </div>
        ))}
      </dl>
    </Modal>
  );
}
