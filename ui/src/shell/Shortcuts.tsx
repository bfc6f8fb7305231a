import { Modal } from "../parts/overlays";

const KEYS = [
  ["c", "Add a card"],
  ["/", "Search the board"],
  ["h j k l", "Move between cards; so do the arrow keys"],
  ["Enter", "Open the card"],
  ["x", "In the inbox: select the card"],
  ["n p", "Next and previous card of the inbox"],
  ["m", "Merge"],
  ["s", "Send back, answer, or write a follow-up"],
  ["#", "Drop: cancel the card"],
  ["t d r e", "In a card: transcript, diff, runs, events"],
  ["j k", "In a card: scroll"],
  ["] [", "In a diff: next and previous file"],
  ["v", "In a diff: tick the file as viewed"],
  ["u", "In a diff: side by side or unified"],
  ["Esc", "Leave the comment, or the card"],
  ["i", "Go to the inbox"],
  ["1 … 9", "Go to another view"],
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
