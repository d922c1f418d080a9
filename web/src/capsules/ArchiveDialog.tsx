import { useState } from "react";
import { Link } from "wouter";
import { shownRef } from "../api/refs";
import type { Api } from "../api/types";
import { Dialog, Problem } from "../components/Dialog";
import { useDraftFields } from "../components/drafts";
import { Input, TextArea } from "../components/Fields";
import { readerOf } from "../components/forms";
import { RoleButton } from "../components/RoleButton";
import { Notes } from "../components/States";
import { capsuleUrl, count, size } from "../format";
import { useArchiving } from "./hooks";
import { Handle } from "./Parts";
import "./capsules.css";

export function ArchiveDialog({ node: shown, onClose }: { node: Api["Node"]; onClose: () => void }) {
  // The form keeps the attempt that it opened on, though others may arrive.
  const [node] = useState(shown);
  const fromNodeId = shownRef(node);
  const draft = useDraftFields(`archive/${node.id}`);
  const hasDigest = Boolean(draft.typed.digest?.trim());
  const archiving = useArchiving();
  const saved = archiving.data;

  function archive(form: FormData) {
    const optional = (name: string) => readerOf(form).read(name).trim() || undefined;
    archiving.mutate({ fromNodeId, title: optional("title"), digest: optional("digest") }, { onSuccess: draft.clear });
  }

  return (
    <Dialog small title="Archive" subject={node.id} focus="title" onSubmit={archive} onClose={onClose}>
      {saved ? (
        <div className="scroll stack" aria-live="polite">
          <p className="notice good">
            Saved and read back: {size(saved.bytes)}, about {count(saved.tokensEstimated, "token")}. Keep this handle in
            place of the conversation.
          </p>
          <Handle>{saved.handle}</Handle>
          <Notes notes={saved.notes} />
        </div>
      ) : (
        <div className="scroll stack">
          <p className="muted">
            Saves the conversation up to this reply as an encrypted capsule. The history keeps its own, unencrypted
            copy.
          </p>
          <Input label="Title" {...draft.field("title")} placeholder="Named after its nodes, if empty" />
          <TextArea
            label="Digest, optional"
            {...draft.field("digest")}
            rows={3}
            placeholder="A summary of up to five lines"
          />
          <p className={hasDigest ? "notice" : "notice calm"}>
            A digest and its title are <strong>not encrypted</strong>. Without a digest the capsule is private, and its
            title is encrypted too.
          </p>
        </div>
      )}
      <footer className="bar">
        <Problem>{archiving.error?.message}</Problem>
        {saved ? (
          <Link className="button" href={capsuleUrl(saved.id)}>
            Open the capsule
          </Link>
        ) : (
          <RoleButton needs="member" type="submit" className="primary" disabled={archiving.isPending}>
            {archiving.isPending ? "Archiving…" : "Archive"}
          </RoleButton>
        )}
      </footer>
    </Dialog>
  );
}
