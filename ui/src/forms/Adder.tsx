import { Plus } from "lucide-react";
import { type ReactNode, useState } from "react";
import { Button } from "../parts/controls";
import { Modal } from "../parts/overlays";

/** A view's main button, and the dialog that it opens. */
export function Adder({ title, children }: { title: string; children: (close: () => void) => ReactNode }) {
  const [isOpen, setOpen] = useState(false);
  const close = () => setOpen(false);
  return (
    <>
      <Button kind="primary" onClick={() => setOpen(true)}>
        <Plus /> {title}
      </Button>
      {isOpen && (
        <Modal title={title} onClose={close}>
          {children(close)}
        </Modal>
      )}
    </>
  );
}
