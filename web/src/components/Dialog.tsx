import { X } from "lucide-react";
import { type ReactNode, type RefObject, useEffect, useRef, useState } from "react";
import { SignIn } from "./SignIn";
import "./dialog.css";

type Props = {
  title: string;
  /** The id or name that the dialog is about. */
  subject: string;
  purpose?: string;
  small?: boolean;
  /** The name of the field that has the focus at first. */
  focus?: string;
  /** Asked before Escape or the X closes the dialog. */
  mayCancel?: () => boolean;
  onSubmit: (form: FormData) => void;
  onClose: () => void;
  children: ReactNode;
};

const isFocusLost = () => document.activeElement === document.body;

/** Keeps the keyboard's focus in a dialog when the control that had it goes, and hands it back when the dialog goes. */
function useKeptFocus(dialog: RefObject<HTMLDialogElement | null>) {
  const [opener] = useState(() => document.activeElement);
  useEffect(() => {
    if (isFocusLost()) dialog.current?.focus();
  });
  useEffect(
    () => () => {
      if (isFocusLost() && opener instanceof HTMLElement) opener.focus();
    },
    [opener],
  );
}

/** A modal form. Unlike a form with an `action`, it keeps its input when it is sent. */
export function Dialog({ title, subject, purpose, small, focus, mayCancel, onSubmit, onClose, children }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  useEffect(() => {
    dialog.current?.showModal();
    if (focus) dialog.current?.querySelector<HTMLElement>(`[name=${focus}]`)?.focus();
  }, [focus]);
  useKeptFocus(dialog);
  const mayClose = () => !mayCancel || mayCancel();
  return (
    <dialog
      ref={dialog}
      className={small ? "compact" : undefined}
      onClose={onClose}
      onCancel={(event) => mayClose() || event.preventDefault()}
      aria-label={`${title} ${subject}`}
    >
      <form
        onSubmit={(event) => {
          event.preventDefault();
          onSubmit(new FormData(event.currentTarget));
        }}
      >
        <header className="bar">
          <h2 className="line">
            {title} <span className="mono">{subject}</span>
          </h2>
          <span className="muted grow">{purpose}</span>
          <button
            type="button"
            className="quiet"
            aria-label="Close"
            onClick={() => mayClose() && dialog.current?.close()}
          >
            <X />
          </button>
        </header>
        <SignIn />
        {children}
      </form>
    </dialog>
  );
}

/** A footer's place for what went wrong. */
export const Problem = ({ children }: { children?: string }) => (
  <span className="grow failure" role="alert">
    {children}
  </span>
);

type Confirmation = {
  verb: string;
  subject: string;
  change: { isPending: boolean; error: Error | null };
  onConfirm: () => void;
  onClose: () => void;
  children: ReactNode;
};

/** Asks before a change that cannot be undone. */
export const Confirm = ({ verb, subject, change, onConfirm, onClose, children }: Confirmation) => (
  <Dialog small title={verb} subject={subject} focus="cancel" onSubmit={onConfirm} onClose={onClose}>
    <div className="scroll">{children}</div>
    <footer className="bar">
      <Problem>{change.error?.message}</Problem>
      <button type="button" name="cancel" onClick={onClose}>
        Cancel
      </button>
      <button type="submit" className="primary danger" disabled={change.isPending}>
        {verb}
      </button>
    </footer>
  </Dialog>
);
