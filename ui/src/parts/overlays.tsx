import * as Dialog from "@radix-ui/react-dialog";
import * as Dropdown from "@radix-ui/react-dropdown-menu";
import { Ellipsis, X } from "lucide-react";
import { type ReactNode, useState } from "react";

type ModalProps = { title: string; onClose: () => void; children: ReactNode };

// Radix's own overlay and its modal menus add a <style> element, which the content security policy refuses.
export function Modal({ title, onClose, children }: ModalProps) {
  const [opener] = useState(document.activeElement as HTMLElement | null);
  return (
    <Dialog.Root open onOpenChange={onClose}>
      <Dialog.Portal>
        <div className="veil">
          <Dialog.Content
            className="modal"
            aria-describedby={undefined}
            onCloseAutoFocus={() => document.activeElement === document.body && opener?.focus()}
            onInteractOutside={(event) => event.preventDefault()}
          >
            <Dialog.Title>{title}</Dialog.Title>
            {children}
            <Dialog.Close className="icon close" aria-label="Close">
              <X />
            </Dialog.Close>
          </Dialog.Content>
        </div>
      </Dialog.Portal>
    </Dialog.Root>
  );
}

export type Choice = { label: string; act: () => void; tone?: "bad" };

export function Menu({ label, choices: all }: { label: string; choices: (Choice | false)[] }) {
  const choices = all.filter((choice) => choice !== false);
  if (choices.length === 0) return null;
  return (
    <Dropdown.Root modal={false}>
      <Dropdown.Trigger className="icon" aria-label={label}>
        <Ellipsis />
      </Dropdown.Trigger>
      <Dropdown.Portal>
        <Dropdown.Content className="menu" align="end" sideOffset={4} collisionPadding={8}>
          {choices.map(({ label, act, tone }) => (
            <Dropdown.Item key={label} onSelect={act} data-tone={tone}>
              {label}
            </Dropdown.Item>
          ))}
        </Dropdown.Content>
      </Dropdown.Portal>
    </Dropdown.Root>
  );
}
