import { useState } from "react";
import { Link } from "wouter";
import type { Api } from "../api/types";
import { Dialog, Problem } from "../components/Dialog";
import { Input, TextArea } from "../components/Fields";
import { readerOf } from "../components/forms";
import { Notes } from "../components/States";
import { capsuleUrl, count, size } from "../format";
import { useArchiving } from "./hooks";
import { Handle } from "./Parts";
import "./capsules.css";

export function ArchiveDialog({ node: shown, onClose }: { node: Api["Node"]; onClose: () => void }) {
  // The form keeps the attempt that it opened on, though others may arrive.
  const [node] = useState(shown);
  const [hasDigest, setHasDigest] = useState(false);
  const archiving = useArchiving();
  const saved = archiving.data;

  function archive(form: FormData) {
    const optional = (name: string) => readerOf(form).read(name).trim() || undefined;
    const fromNodeId = `${node.id}@${node.meta.number}`;
    archiving.mutate({ fromNodeId, title: optional("title"), digest: optional("digest") });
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
          <Input label="Title" name="title" placeholder="Named after its nodes, if empty" />
          <TextArea
            label="Digest, optional"
            name="digest"
            rows={3}
            placeholder="A summary of up to five lines"
            onChange={(event) => setHasDigest(Boolean(event.target.value.trim()))}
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
          <button type="submit" className="primary" disabled={archiving.isPending}>
            {archiving.isPending ? "Archiving…" : "Archive"}
          </button>
        )}
      </footer>
    </Dialog>
  );
}
