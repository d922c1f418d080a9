import { X } from "lucide-react";
import { Fragment, type ReactNode } from "react";
import { Link } from "wouter";
import { useTagging } from "../api/hooks";
import { compareStepsUrl, refAt, refOf, shownRef, stepUrl } from "../api/refs";
import type { Api, Summary } from "../api/types";
import { useRefusal } from "../api/user";
import { RoleButton } from "../components/RoleButton";
import { ServerLink } from "../components/ServerLink";
import { Status } from "../components/States";
import { UsageChart } from "../components/UsageChart";
import { answerSource, dollars, duration, number, runUrl, time, tokens } from "../format";
import { lacks } from "../gaps/mark";
import { hasServer } from "../standalone/data";

const Facts = ({ facts }: { facts: Record<string, ReactNode> }) => (
  <dl>
    {Object.entries(facts)
      .filter(([, value]) => value)
      .map(([name, value]) => (
        <Fragment key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </Fragment>
      ))}
  </dl>
);

/** A related node, as a link if its attempt is in the store. */
const related = (id: string | null, step: Summary | null | undefined, after = "") =>
  id && (
    <>
      {step?.id === id ? (
        <Link className="mono" href={stepUrl(refOf(step))}>
          {step.attemptCount > 1 ? step.ref : id}
        </Link>
      ) : (
        <span className="mono">{id}</span>
      )}
      {after}
    </>
  );

function Tags({ node }: { node: Api["Node"] }) {
  const tagging = useTagging();
  const mayTag = !useRefusal("member");
  return (
    <form className="row wrap" action={(form) => tagging.mutate({ name: String(form.get("tag")), ref: node.id })}>
      {node.tags.map((name) => (
        <RoleButton
          needs="admin"
          key={name}
          type="button"
          aria-label={`Remove the tag ${name}`}
          onClick={() => tagging.mutate({ name })}
        >
          {name} <X />
        </RoleButton>
      ))}
      {mayTag && <input name="tag" aria-label="Add a tag" placeholder="Add a tag" required />}
      {tagging.error && (
        <p className="notice error" role="alert">
          {tagging.error.message}
        </p>
      )}
    </form>
  );
}

type Props = { seen: Api["Inspection"]; around: Api["Surroundings"] | undefined };

export function Details({ seen: { node, parameters }, around }: Props) {
  const { meta, turn } = node;
  return (
    <div className="stack">
      {hasServer && <Tags node={node} />}
      {meta.notes.map((note) => (
        <p key={note} className="notice">
          {note}
        </p>
      ))}
      <Facts
        facts={{
          Tags: !hasServer && node.tags.join(", "),
          Sent: lacks(meta.reconstructed, "times") ? "Unknown" : new Date(meta.timestamp).toLocaleString(),
          Author: meta.author,
          To: `${meta.upstream} ${meta.path} (${node.dialect}${meta.stream ? ", streamed" : ""})`,
          Parent: related(node.parentId, around?.path.at(-2), meta.parentRule ? ` by ${meta.parentRule}` : ""),
          "Fork of": related(meta.forkOf, around?.source),
          "Replay of": related(meta.replayOf, around?.source),
          Run: meta.run && <ServerLink href={runUrl(meta.run)}>{`${meta.run}, step ${meta.step}`}</ServerLink>,
          Test: meta.test && <ServerLink href="/tests">{meta.test}</ServerLink>,
          Served: meta.servedFrom && "From a recording, at no cost",
          Tokens: `${tokens(turn)}${turn.cachedTokens ? `, ${number(turn.cachedTokens)} cached` : ""}`,
          Cost: meta.cost === null ? "Unknown" : dollars(meta.cost),
          Time: `${duration(meta.durationMs)}, first token after ${duration(meta.ttftMs)}`,
          "Ended by": turn.finishReason,
        }}
      />
      <h3>Attempts</h3>
      <table className="plain">
        <tbody>
          {node.attempts.map((attempt) => (
            <tr key={attempt.id}>
              <td>
                <Link href={`${stepUrl(refAt(node.id, attempt.number))}?tab=details`}>@{attempt.number}</Link>
              </td>
              <td>
                <Status state={attempt.turn.state} label={`${attempt.turn.state} ${attempt.status ?? ""}`} />{" "}
                {answerSource(attempt) && <span className="chip">{answerSource(attempt)}</span>}
                {attempt.reconstructed && <span className="chip">reconstructed</span>}
                {attempt.test && (
                  <span className="chip tag" title={`Made by the test ${attempt.test}`}>
                    test
                  </span>
                )}
              </td>
              <td>
                {time(attempt.timestamp)}
                {attempt.author && ` by ${attempt.author}`}
              </td>
              <td className="figure">{duration(attempt.durationMs)}</td>
              <td className="figure">
                {attempt.id === meta.id ? (
                  <span className="muted">shown</span>
                ) : (
                  hasServer && (
                    <Link href={compareStepsUrl(shownRef(node), refAt(node.id, attempt.number))}>compare</Link>
                  )
                )}
              </td>
            </tr>
          ))}
        </tbody>
      </table>
      <h3>From the root to here</h3>
      {around && <UsageChart steps={around.path} />}
      <h3>Parameters</h3>
      <Facts
        facts={Object.fromEntries(Object.entries(parameters).map(([name, value]) => [name, JSON.stringify(value)]))}
      />
    </div>
  );
}
