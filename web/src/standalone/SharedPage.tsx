/** A shared page: the dashboard's views of one run, with a sidebar of its own. */
import { GitFork, SearchCheck, Terminal } from "lucide-react";
import { Link, Redirect, Route, Switch, useLocation } from "wouter";
import { nameInAddress } from "../api/address";
import { refOf, stepUrl } from "../api/refs";
import { Boundary } from "../components/Boundary";
import { Brand, ThemeButton } from "../components/Sidebar";
import { Empty } from "../components/States";
import { runUrl } from "../format";
import { NodeView } from "../views/NodeView";
import { RunView } from "../views/RunView";
import { reportUrl, useWhyAddress } from "../why/address";
import { stepName } from "../why/words";
import type { SharedRun } from "./data";
import "./shared.css";

const currentIf = (isCurrent: boolean) => (isCurrent ? "page" : undefined);

function Sections({ shared }: { shared: SharedRun }) {
  const [location] = useLocation();
  const { reportId } = useWhyAddress();
  const [firstStep] = shared.steps;
  const isAtStep = location.startsWith("/node/");
  return (
    <nav className="sidebar shared-sections" aria-label="Sections">
      <Brand />
      <Link href={runUrl(shared.run.id)} aria-current={currentIf(!isAtStep)}>
        <Terminal /> <span>Run</span>
      </Link>
      {firstStep && (
        <Link href={stepUrl(refOf(firstStep))} aria-current={currentIf(isAtStep && !reportId)}>
          <GitFork /> <span>Graph, search</span>
        </Link>
      )}
      {shared.reports.map((report) => (
        <Link
          key={report.id}
          href={reportUrl(report)}
          title={`Why the model ${report.behaviour}`}
          aria-current={currentIf(report.id === reportId)}
        >
          <SearchCheck /> <span className="line">Blame: {stepName(report.step, report.ref)}</span>
        </Link>
      ))}
      <div className="grow" />
      <div className="row">
        <ThemeButton />
      </div>
    </nav>
  );
}

const MaskingNotice = ({ isMasked }: { isMasked: boolean }) => (
  <p className={`notice masking ${isMasked ? "good" : ""}`} role="note" aria-label="About this page">
    A read-only copy of one run.{" "}
    {isMasked
      ? "Secrets are masked as [redacted]. One in an unknown format, or in an image, is not."
      : "Secrets are not masked, so pass it on with care."}
  </p>
);

export function SharedPage({ shared }: { shared: SharedRun }) {
  const [location] = useLocation();
  return (
    <div className="shell">
      <Sections shared={shared} />
      <main>
        <MaskingNotice isMasked={shared.isMasked} />
        <Boundary key={location.split("/")[1]} fallback={<Empty title="This view could not be drawn" />}>
          <Switch>
            <Route path="/node/:ref">{() => <NodeView nodeRef={nameInAddress()} />}</Route>
            <Route path="/runs/:run">
              <RunView run={shared.run.id} />
            </Route>
            <Redirect replace to={runUrl(shared.run.id)} />
          </Switch>
        </Boundary>
      </main>
    </div>
  );
}
