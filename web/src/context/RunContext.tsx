/** Where a run's context went: in short above its steps, and in full on a tab. */
import type { Api } from "../api/types";
import { Empty, Notes, Pending } from "../components/States";
import { Breakdown } from "./Breakdown";
import { ContextChart } from "./ContextChart";
import { Findings, Headlines } from "./Findings";
import { useExplanation, useOffloadSavings } from "./hooks";
import { Savings } from "./Offloading";
import "./context.css";

type Props = { run: Api["Run"] };

export function ContextOverview({ run }: Props) {
  const query = useExplanation(run);
  const report = query.data;
  const savings = useOffloadSavings(run).data;
  return (
    <div className="run-context context-overview">
      {report ? (
        <div className="context-columns">
          <ContextChart report={report} />
          <Headlines report={report} />
        </div>
      ) : (
        <div className="awaited">
          <Pending query={query} />
        </div>
      )}
      {savings && <Savings savings={savings} />}
    </div>
  );
}

export function ContextTab({ run }: Props) {
  const query = useExplanation(run);
  const savings = useOffloadSavings(run).data;
  const report = query.data;
  if (!report) return <Pending query={query} />;
  if (report.steps.length === 0) return <Empty title="This run has sent nothing to a model" />;
  return (
    <div className="run-context">
      <ContextChart report={report} />
      {savings && <Savings savings={savings} />}
      <Notes notes={report.notes} />
      <div className="context-columns">
        <Findings report={report} />
        <Breakdown report={report} />
      </div>
    </div>
  );
}
