/** One cell of the table: its checks, and its answer beside the baseline's. */
import { Columns2, SearchCheck } from "lucide-react";
import { Link } from "wouter";
import { useInspection } from "../../api/hooks";
import { type AttemptRef, compareStepsUrl, stepUrl } from "../../api/refs";
import type { Api } from "../../api/types";
import { Dialog } from "../../components/Dialog";
import { keepDraft, readDraft } from "../../components/drafts";
import { Notes, Pending } from "../../components/States";
import { percent } from "../../format";
import { ASK, whyUrl } from "../../why/address";
import { draftName } from "../../why/form";
import { Assertions, BesideBaseline, Checks, Route } from "../Parts";
import { CellStatus, meansOf } from "./Figures";
import { type Cell, type Scenario, useOpenedCell } from "./hooks";
import { questionOf } from "./question";

type Opened = Api["OpenedCell"];

const NOT_ASKED = { tool: "", contains: "", judge: "", insteadTool: "", insteadContains: "" };

/** Opens the Why form of the answer that went wrong, with the behaviour and the right one filled in. */
function WhyLink({ opened, blamed }: { opened: Opened; blamed: AttemptRef }) {
  const wrong = useInspection(blamed).data?.node.turn;
  const comparable = opened.candidate === blamed ? opened.baseline : null;
  const baseline = useInspection(comparable ?? blamed);
  if (!wrong || baseline.isPending) return null;
  const question = questionOf({ wrong, right: comparable ? baseline.data?.node.turn : undefined, opened });
  function fillForm() {
    const asked = Object.fromEntries(Object.entries(question).filter(([, text]) => text));
    keepDraft(draftName(blamed), { ...readDraft<object>(draftName(blamed)), ...NOT_ASKED, ...asked });
  }
  return (
    <Link className="button" href={whyUrl(blamed, ASK)} onClick={fillForm}>
      <SearchCheck /> Why?
    </Link>
  );
}

const Routes = ({ pinned, taken }: { pinned?: string[][]; taken: string[][] }) => (
  <dl>
    {pinned && (
      <>
        <dt>Pinned route</dt>
        <dd>
          <Route route={pinned} />
        </dd>
      </>
    )}
    <dt>Route taken</dt>
    <dd>{taken.length > 0 ? <Route route={taken} /> : "None"}</dd>
  </dl>
);

function Answers({ scenario, cell, opened }: { scenario: Scenario; cell: Cell; opened: Opened }) {
  const isRemoved = Boolean(cell.candidate && !opened.candidate);
  const step = scenario.kind === "trajectory" && cell.divergence?.step;
  return (
    <>
      {scenario.kind === "trajectory" && <Routes pinned={opened.pin?.route} taken={cell.route ?? []} />}
      {step && <h3>Step {step}</h3>}
      <BesideBaseline
        baseline={opened.baseline}
        candidate={opened.candidate}
        pinnedText={opened.pin?.baseline ?? ""}
        ifNone={isRemoved ? "This answer has been removed from the history." : "No answer"}
      />
      {opened.pin ? (
        <section className="row wrap" aria-label="The test's checks">
          <span className="muted">The test's checks now:</span>
          <Assertions pin={opened.pin} />
        </section>
      ) : (
        <p className="muted">This test is no longer pinned.</p>
      )}
    </>
  );
}

type Props = { run: string; scenario: Scenario; cell: Cell; onClose: () => void };

export function CellDialog({ run, scenario, cell, onClose }: Props) {
  const query = useOpenedCell(run, scenario, cell);
  const opened = query.data;
  const baseline = opened?.baseline as AttemptRef | null;
  const candidate = opened?.candidate as AttemptRef | null;
  const { trials = 0, interval, failures = [], skipped = [] } = cell;
  return (
    <Dialog title={cell.variant} subject={scenario.name} onSubmit={() => {}} onClose={onClose}>
      <div className="scroll stack verdict cell">
        <p className="row wrap">
          <CellStatus cell={cell} />
          {trials > 1 && interval && <span className="muted">(95% interval {interval.map(percent).join(" to ")})</span>}
        </p>
        {cell.steps != null && <p className="muted">{meansOf(cell)}</p>}
        {cell.unchanged && <p className="notice">This variant changed nothing here, so the test ran as pinned.</p>}
        {cell.status === "error" && <p className="notice">An error is no verdict on the model. Run it again.</p>}
        {cell.status === "not_run" && <p className="notice">The run stopped before this test was decided.</p>}
        <Notes notes={cell.notes ?? []} />
        {cell.divergence && <h3>{cell.divergence.summary}</h3>}
        {failures.length + skipped.length > 0 && <Checks checks={[...failures, ...skipped]} />}
        {failures.some((check) => !check.detail) && (
          <p className="muted">A saved table leaves out what its checks said, since that may quote an answer.</p>
        )}
        {opened ? <Answers scenario={scenario} cell={cell} opened={opened} /> : <Pending query={query} />}
      </div>
      {opened && candidate && (
        <footer className="bar wrap">
          {opened.blameRef && <WhyLink opened={opened} blamed={opened.blameRef as AttemptRef} />}
          {baseline && (
            <Link className="button" href={compareStepsUrl(baseline, candidate)}>
              <Columns2 /> Compare with the baseline
            </Link>
          )}
          <Link className="button" href={stepUrl(candidate)}>
            Open in the graph
          </Link>
        </footer>
      )}
    </Dialog>
  );
}
