import { useState } from "react";
import type { Api } from "../api/types";
import { PatchLines } from "../components/Patch";
import { More, Notes, Pending } from "../components/States";
import { count, size } from "../format";
import { type FilesOf, useFiles } from "./hooks";
import "./runs.css";

const UNFOLDED_FILES = 10;
const UNFOLDED_CHARACTERS = 4000;
const TONES = { added: "good", changed: "incomplete", removed: "error" };
const BETWEEN_RUNS = { added: "only in B", changed: "differs", removed: "only in A" };

type FileProps = { file: Api["ChangedFile"]; label: string; unfolded: boolean };

function File({ file, label, unfolded }: FileProps) {
  const [open, setOpen] = useState(unfolded);
  const sizes = [file.bytesBefore, file.bytesAfter].flatMap((bytes) => (bytes === null ? [] : size(bytes)));
  return (
    <details className="patch" open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <bdi className="mono path">{file.path}</bdi> <span className={`chip ${TONES[file.op]}`}>{label}</span>{" "}
        <span className="muted small">{sizes.join(" → ")}</span>
      </summary>
      {file.notes.length > 0 && <p className="muted">{file.notes.join(" ")}</p>}
      {open && file.patch && <PatchLines lines={file.patch.replace(/\n$/, "").split("\n")} />}
    </details>
  );
}

/** The files that a step or a run changed, or in which two runs differ, with their diffs. */
export function Files({ ifNone, ...of }: FilesOf & { ifNone: string }) {
  const query = useFiles(of);
  if (!query.data) return <Pending query={query} />;
  const [first] = query.data.pages;
  if (!first) return <p className="muted">No files were recorded here.</p>;
  const files = query.data.pages.flatMap((page) => page?.items ?? []);
  return (
    <section className="stack" aria-label="Files">
      <Notes notes={first.notes} />
      {first.total === 0 && <p className="muted">{ifNone}</p>}
      {files.map((file, at) => (
        <File
          key={file.path}
          file={file}
          label={of.against ? BETWEEN_RUNS[file.op] : file.op}
          unfolded={at < UNFOLDED_FILES && (file.patch?.length ?? 0) <= UNFOLDED_CHARACTERS}
        />
      ))}
      <More query={query} label={`Show more of the ${count(first.total, "file")}`} />
    </section>
  );
}
