import { Pencil } from "lucide-react";
import { type ReactNode, useState } from "react";
import { useLocation } from "wouter";
import { Confirm, Dialog, Problem } from "../components/Dialog";
import { Input, Select } from "../components/Fields";
import { RoleButton } from "../components/RoleButton";
import { sessionUrl, spaceUrl } from "../format";
import {
  type Session,
  useAttaching,
  useDeletion,
  useForking,
  useMounting,
  useNewSession,
  useNewSpace,
  useSessions,
  useSpaces,
} from "./hooks";
import { type Named, useRenaming } from "./sessionHooks";

type Closing = { onClose: () => void };
type Asking = Closing & {
  title: string;
  subject?: string;
  verb: string;
  change: { isPending: boolean; error: Error | null };
  onSubmit: (read: (name: string) => string) => void;
  children: ReactNode;
};

const Ask = ({ title, subject = "", verb, change, onSubmit, onClose, children }: Asking) => (
  <Dialog
    small
    title={title}
    subject={subject}
    focus="name"
    onSubmit={(form) => onSubmit((name) => String(form.get(name) ?? "").trim())}
    onClose={onClose}
  >
    <div className="scroll stack">{children}</div>
    <footer className="bar">
      <Problem>{change.error?.message}</Problem>
      <RoleButton needs="member" type="submit" className="primary" disabled={change.isPending}>
        {verb}
      </RoleButton>
    </footer>
  </Dialog>
);

/** Options for a mutation, which close the dialog and open what it made. */
function useOpening(urlOf: (name: string) => string, onClose: () => void) {
  const [, navigate] = useLocation();
  return {
    onSuccess({ name }: { name: string }) {
      onClose();
      navigate(urlOf(name));
    },
  };
}

const options = (names: string[]) =>
  names.map((name) => (
    <option key={name} value={name}>
      {name}
    </option>
  ));

export function NewSpaceDialog({ onClose }: Closing) {
  const making = useNewSpace();
  const opening = useOpening(spaceUrl, onClose);
  return (
    <Ask
      title="New space"
      verb="Create"
      change={making}
      onSubmit={(read) => making.mutate(read("name"), opening)}
      onClose={onClose}
    >
      <p className="muted">A space is a line of work. It holds the checkpoints that its sessions save.</p>
      <Input label="Name" name="name" required maxLength={100} />
    </Ask>
  );
}

export function NewSessionDialog({ space, branch, onClose }: Closing & { space: string; branch: string }) {
  const making = useNewSession();
  const opening = useOpening(sessionUrl, onClose);
  const spaces = useSpaces().data?.items ?? [];
  const [picked, setPicked] = useState(space);
  const chosen = spaces.find((candidate) => candidate.name === picked);
  const initialBranch = picked === space ? branch : "main";
  const taken = new Set(useSessions().items.map((existing) => existing.name));
  let free = taken.size + 1;
  while (taken.has(`chat-${free}`)) free += 1;
  const unnamed = `chat-${free}`;
  return (
    <Ask
      title="New session"
      verb="Create"
      change={making}
      onSubmit={(read) =>
        making.mutate({ name: read("name") || unnamed, space: chosen?.id, branch: read("branch") || null }, opening)
      }
      onClose={onClose}
    >
      <Input label="Name" name="name" placeholder={unnamed} maxLength={100} />
      <Select label="Space" value={chosen?.name ?? ""} onChange={(event) => setPicked(event.target.value)}>
        <option value="">None, for now</option>
        {options(spaces.map((space) => space.name))}
      </Select>
      {chosen && (
        <Select key={`${chosen.id}/${initialBranch}`} label="Branch" name="branch" defaultValue={initialBranch}>
          {options(Object.keys(chosen.branches))}
        </Select>
      )}
      {chosen && <p className="muted">The session starts from the branch's latest checkpoint.</p>}
    </Ask>
  );
}

function RenameDialog({ kind, name, onClose }: Named & Closing) {
  const renaming = useRenaming({ kind, name });
  const [, navigate] = useLocation();
  function follow(renamed: { name: string }) {
    const url = kind === "space" ? spaceUrl(renamed.name) : sessionUrl(renamed.name);
    onClose();
    navigate(url + location.search, { replace: true });
  }
  return (
    <Ask
      title="Rename"
      subject={name}
      verb="Rename"
      change={renaming}
      onSubmit={(read) => renaming.mutate(read("name"), { onSuccess: follow })}
      onClose={onClose}
    >
      <Input
        label="Name"
        name="name"
        defaultValue={name}
        required
        maxLength={100}
        onFocus={(event) => event.target.select()}
      />
    </Ask>
  );
}

export function RenameButton({ kind, name }: Named) {
  const [isOpen, setOpen] = useState(false);
  const label = `Rename ${kind}`;
  return (
    <>
      <RoleButton
        needs="member"
        type="button"
        className="quiet"
        aria-label={label}
        title={label}
        onClick={() => setOpen(true)}
      >
        <Pencil />
      </RoleButton>
      {isOpen && <RenameDialog kind={kind} name={name} onClose={() => setOpen(false)} />}
    </>
  );
}

export function ForkDialog({ checkpoint, onClose }: Closing & { checkpoint: string }) {
  const forking = useForking(checkpoint);
  const opening = useOpening(sessionUrl, onClose);
  return (
    <Ask
      title="Fork"
      subject={checkpoint}
      verb="Fork"
      change={forking}
      onSubmit={(read) => forking.mutate(read("name"), opening)}
      onClose={onClose}
    >
      <p className="muted">A new session, on a new branch. It sees this checkpoint and nothing that came after.</p>
      <Input label="Name of the session and its branch" name="name" required maxLength={100} />
    </Ask>
  );
}

export function MountDialog({ checkpoint, sessions, onClose }: Closing & { checkpoint: string; sessions: Session[] }) {
  const mounting = useMounting();
  const opening = useOpening(sessionUrl, onClose);
  return (
    <Ask
      title="Mount"
      subject={checkpoint}
      verb="Mount"
      change={mounting}
      onSubmit={(read) => mounting.mutate({ session: read("name"), checkpoint }, opening)}
      onClose={onClose}
    >
      <p className="muted">Until it is unmounted, the session sees only this checkpoint and the turns from now on.</p>
      <Select label="Session" name="name" required>
        {options(sessions.map((session) => session.name))}
      </Select>
    </Ask>
  );
}

export function AttachDialog({
  session,
  onAttached,
  onClose,
}: Closing & { session: Session; onAttached?: () => void }) {
  const attaching = useAttaching(session.id);
  const making = useNewSpace();
  const spaces = useSpaces().data?.items ?? [];
  const [chosen, setChosen] = useState(session.space);
  const space = chosen ?? spaces[0]?.name ?? "";
  const branches = Object.keys(spaces.find((candidate) => candidate.name === space)?.branches ?? { main: null });
  function attach(read: (name: string) => string) {
    const to = (name: string) =>
      attaching.mutate(
        { space: name, branch: read("branch"), scope: Number(read("scope")) },
        { onSuccess: onAttached },
      );
    if (space) to(space);
    else making.mutate(read("name"), { onSuccess: ({ name }) => to(name) });
  }
  return (
    <Ask
      title="Attach"
      subject={session.name}
      verb="Attach"
      change={space ? attaching : making}
      onSubmit={attach}
      onClose={onClose}
    >
      <div className="columns">
        <Select label="Space" value={space} onChange={(event) => setChosen(event.target.value)}>
          {options(spaces.map((candidate) => candidate.name))}
          <option value="">A new space…</option>
        </Select>
        <Select
          key={space + branches.length}
          label="Branch"
          name="branch"
          defaultValue={(space === session.space && session.branch) || "main"}
        >
          {options(branches)}
        </Select>
      </div>
      {!space && <Input label="Name of the new space" name="name" required maxLength={100} />}
      <Select label="Memory scope" name="scope" defaultValue={session.scope}>
        <option value={1}>The latest checkpoint</option>
        <option value={3}>The latest three checkpoints</option>
      </Select>
      {session.mode === "MOUNTED" && <p className="muted">Moving to another branch ends the mount.</p>}
    </Ask>
  );
}

export function DeleteDialog({ kind, name, open, onClose }: Named & Closing & { open: boolean }) {
  const deletion = useDeletion(kind);
  const leaving = useOpening(() => "/spaces", onClose);
  const onSuccess = () => (open ? leaving.onSuccess({ name }) : onClose());
  return (
    <Confirm
      verb="Delete"
      subject={name}
      change={deletion}
      onConfirm={() => deletion.mutate(name, { onSuccess })}
      onClose={onClose}
    >
      {kind === "space"
        ? "This deletes the space and its checkpoints for good. Its sessions and the recorded calls stay."
        : "This deletes the session and its turns for good. Its checkpoints and the recorded calls stay."}
    </Confirm>
  );
}
