import { Milestone } from "lucide-react";
import { Fragment, type ReactNode, useEffect, useRef } from "react";
import { Link } from "wouter";
import type { Api } from "../api/types";
import { CopyButton, Empty, More, Pending } from "../components/States";
import { LongText } from "../components/Text";
import { count, nodeUrl, spaceUrl } from "../format";
import { type Choice, isStoredAs, useChatState } from "./chatState";
import { titleOf } from "./fields";
import type { Session, SpaceView, useTurns } from "./hooks";
import { MODES, Mode } from "./Parts";

type ExchangeProps = { label: string; message: string; reply: string; unseen?: boolean; children: ReactNode };

const Exchange = ({ label, message, reply, unseen, children }: ExchangeProps) => (
  <article className={`exchange ${unseen ? "unseen" : ""}`} aria-label={label}>
    <div className="asked">
      <LongText text={message} />
    </div>
    <div className="answered">
      <LongText text={reply} markdown unfolded />
    </div>
    <footer className="row wrap muted small">{children}</footer>
  </article>
);

type Props = {
  session: Session;
  turns: ReturnType<typeof useTurns>;
  context?: Api["SessionContext"];
  space?: SpaceView;
  choice: Choice;
};

export function Transcript({ session, turns, context, space, choice }: Props) {
  const { pending } = useChatState(session);
  const scroller = useRef<HTMLDivElement>(null);
  const busy = Boolean(pending);
  // The box is laid out from its end, so it follows a reply by itself until the user scrolls away.
  useEffect(() => {
    if (busy) scroller.current?.scrollTo({ top: 0 });
  }, [busy]);
  const seen = new Set(context?.turns.map((turn) => turn.number));
  const dropped = new Set(context?.dropped);
  const saved = space?.checkpoints.filter((checkpoint) => checkpoint.session === session.name) ?? [];
  const base = context?.checkpoints.at(-1);
  return (
    <div ref={scroller} className="transcript">
      <div>
        {!turns.query.data && <Pending query={turns.query} />}
        {turns.query.data && turns.items.length === 0 && !pending && (
          <Empty title={base ? `Go on from “${titleOf(base)}”` : "What are you working on?"}>
            <p>
              {base
                ? `The model sees: ${MODES[session.mode]}`
                : "Every turn is recorded, and you can change models at any time."}
            </p>
          </Empty>
        )}
        <More query={turns.query} />
        {[...turns.items].reverse().map((turn) => {
          // The newest turn can arrive a moment before the context that holds it.
          const unseen = context && !seen.has(turn.number) && !(pending && turn.number > pending.after);
          return (
            <Fragment key={turn.number}>
              <Exchange label={`Turn ${turn.number}`} message={turn.message} reply={turn.reply} unseen={unseen}>
                <span>
                  #{turn.number} · {turn.provider} · {turn.model} ·
                </span>
                <Link className="mono" href={nodeUrl(turn.nodeId)} title="Open the recorded call">
                  {turn.nodeId}
                </Link>
                {turn.mode === "MOUNTED" && <Mode mode={turn.mode} />}
                {turn.dropped > 0 && <span className="chip">answered without {count(turn.dropped, "older turn")}</span>}
                {dropped.has(turn.number) ? (
                  <span className="chip incomplete">dropped for length</span>
                ) : (
                  unseen && <span className="chip">no longer sent</span>
                )}
                <CopyButton label="Copy" text={() => turn.reply} />
              </Exchange>
              {saved
                .filter(
                  (checkpoint) => checkpoint.turns.at(-1) === turn.number && checkpoint.createdAt >= session.createdAt,
                )
                .map((checkpoint) => (
                  <Link
                    key={checkpoint.id}
                    className="saved-mark small"
                    href={`${spaceUrl(session.space ?? "")}?checkpoint=${checkpoint.id}`}
                  >
                    <Milestone />{" "}
                    <span className="line">
                      Saved “{titleOf(checkpoint)}” on {checkpoint.branch}
                    </span>
                  </Link>
                ))}
            </Fragment>
          );
        })}
        {pending && !isStoredAs(pending, turns.items[0]) && (
          <Exchange label="Reply in progress" message={pending.message} reply={pending.reply}>
            <span className="status streaming">
              {choice.provider} · {choice.model}
            </span>
          </Exchange>
        )}
      </div>
    </div>
  );
}
