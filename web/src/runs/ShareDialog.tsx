/** What a share of a run would hold, and the downloads of it as a page and as a packed file. */
import { Download } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { Api } from "../api/types";
import { Dialog, Problem } from "../components/Dialog";
import { Checkbox } from "../components/Fields";
import { Notes, Pending } from "../components/States";
import { count, number, size } from "../format";
import { type ShareChoices, useShareDownload, useShareListing } from "./hooks";
import "./share.css";

type Listing = Api["ShareListing"];

function contentsOf(listing: Listing) {
  const counted = {
    "forked or replayed step": listing.forks,
    "earlier turn": listing.earlierTurns,
    "other call": listing.otherCalls,
    "blame report": listing.blameReports,
    probe: listing.probes,
    tag: listing.tags,
    "rerun mask": listing.masks,
  };
  const parts = [count(listing.steps, "step")];
  for (const [noun, amount] of Object.entries(counted)) if (amount) parts.push(count(amount, noun));
  if (listing.inputBytes) parts.push(`the input (${size(listing.inputBytes)})`);
  if (listing.files !== null) parts.push(`${count(listing.files, "file")} (${size(listing.fileBytes)})`);
  if (listing.command.length > 0) parts.push("the command and its folder's path");
  return parts.join(", ");
}

function placesOf({ places, placeCount }: Api["FoundSecret"]) {
  const more = placeCount - places.length;
  return places.join("; ") + (more > 0 ? `; and ${number(more)} more` : "");
}

function Contents({ listing }: { listing: Listing }) {
  const unlisted = listing.secretCount - listing.secrets.length;
  return (
    <>
      <section aria-label="What goes in">
        <h3>What goes in</h3>
        <p>{contentsOf(listing)}</p>
        {listing.keyFiles.length > 0 && <p className="muted">Key files stay behind: {listing.keyFiles.join(", ")}</p>}
      </section>
      <section aria-label="What looks like a secret">
        <h3>What looks like a secret</h3>
        {listing.secrets.length === 0 && <p>Nothing.</p>}
        <ul className="share-secrets">
          {listing.secrets.map((secret, at) => (
            <li key={at}>
              {secret.what} <span className="muted">in {placesOf(secret)}</span>
            </li>
          ))}
          {unlisted > 0 && <li>and {number(unlisted)} more</li>}
        </ul>
      </section>
      <Notes notes={listing.notes} />
    </>
  );
}

type FormProps = {
  form: "page" | "file";
  title: string;
  choices: ShareChoices;
  secretCount: number;
  onRedact: (redact: boolean) => void;
  children: ReactNode;
};

function DownloadForm({ form, title, choices, secretCount, onRedact, children }: FormProps) {
  const download = useShareDownload(form);
  return (
    <section className="stack share-form" aria-label={title}>
      <h3>{title}</h3>
      <p className="muted grow">{children}</p>
      <div className="row">
        <Checkbox label="Mask secrets" checked={choices.redact} onChange={() => onRedact(!choices.redact)} />
        {!choices.redact && secretCount > 0 && <span className="chip fork">holds {count(secretCount, "secret")}</span>}
      </div>
      <button type="button" className="primary" disabled={download.isPending} onClick={() => download.mutate(choices)}>
        <Download /> {download.isPending ? "Preparing…" : `Download the ${form}`}
      </button>
      {download.error && <Problem>{download.error.message}</Problem>}
    </section>
  );
}

type Props = { run: Api["Run"]; hasFiles: boolean; onClose: () => void };

export function ShareDialog({ run, hasFiles, onClose }: Props) {
  const [files, setFiles] = useState(true);
  const [masksPage, setMasksPage] = useState(true);
  const [masksFile, setMasksFile] = useState(false);
  const ofPage = { run: run.id, files, redact: masksPage };
  const ofFile = { run: run.id, files, redact: masksFile };
  const query = useShareListing(ofFile);
  const listing = query.data;
  return (
    <Dialog title="Share" subject={run.name ?? run.id} onSubmit={() => {}} onClose={onClose}>
      <div className="scroll stack share">
        {listing ? <Contents listing={listing} /> : <Pending query={query} />}
        {hasFiles && <Checkbox label="Include the files" checked={files} onChange={() => setFiles(!files)} />}
        {listing && (
          <fieldset className="share-forms" disabled={query.isPlaceholderData}>
            <DownloadForm
              form="page"
              title="A page, to read"
              choices={ofPage}
              secretCount={listing.secretCount}
              onRedact={setMasksPage}
            >
              One HTML file that opens in a browser with no server. Of the files, it holds only the diffs.
            </DownloadForm>
            <DownloadForm
              form="file"
              title="A .forkmind file, to work on"
              choices={ofFile}
              secretCount={listing.secretCount}
              onRedact={setMasksFile}
            >
              After <code>forkmind import</code>, the run can be forked, blamed and rerun. To encrypt it, use{" "}
              <code>forkmind share --passphrase</code>.
            </DownloadForm>
          </fieldset>
        )}
      </div>
    </Dialog>
  );
}
