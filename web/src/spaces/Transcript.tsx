import { Milestone } from "lucide-react";
import { Fragment, type ReactNode, useEffect, useRef } from "react";
import { Link } from "wouter";
import { refOf, stepUrl } from "../api/refs";
import type { Api } from "../api/types";
import { CopyButton, Empty, More, Pending } from "../components/States";
import { LongText } from "../components/Text";
import { useParam } from "../components/useParam";
import { count, spaceUrl, time } from "../format";
import { type Choice, isStoredAs, useChatState } from "./chatState";
import { titleOf } from "./fields";
import type { Checkpoint, Session, SpaceView, Turn } from "./hooks";
import { MODES, Mode } from "./Parts";
import type { useLinkedTurns } from "./sessionHooks";

type ExchangeProps = {
  label: string;
  message: string;
  reply: string;
  unseen?: boolean;
  sought?: boolean;
  children: ReactNode;
};

const scrollTo = (element: HTMLElement | null) => element?.scrollIntoView();

const Exchange = ({ label, message, reply, unseen, sought, children }: ExchangeProps) => (
  <article
    ref={sought ? scrollTo : undefined}
    className={`exchange ${unseen ? "unseen" : ""}`}
    aria-label={label}
    aria-current={sought || undefined}
  >
    <div className="asked">
      <LongText key={String(sought)} text={message} unfolded={sought} />
    </div>
    <div className="answered">
      <LongText text={reply} markdown unfolded />
    </div>
    <footer className="row wrap muted small">{children}</footer>
  </article>
);

/** Whether the session saved a checkpoint that ends at this turn. Another session may have taken a former name. */
function isSavedAt(checkpoint: Checkpoint, session: Session, turn: Turn) {
  if (checkpoint.turns.at(-1) !== turn.number || checkpoint.createdAt < turn.createdAt) return false;
  if (checkpoint.session === session.name) return true;
  return Boolean(session.formerNames?.includes(checkpoint.session ?? "")) && checkpoint.nodes.includes(turn.nodeId);
}

/** The number of the turn that the URL names. Older turns are loaded until it is there. */
function useSoughtTurn({ items, query }: ReturnType<typeof useLinkedTurns>) {
  const sought = Number(useParam("turn")[0]);
  const oldest = items.at(-1)?.number ?? 0;
  const { fetchNextPage, isFetching, isError, hasNextPage } = query;
  const isOlder = sought > 0 && sought < oldest && hasNextPage;
  useEffect(() => {
    if (isOlder && !isFetching && !isError) void fetchNextPage();
  }, [isOlder, isFetching, isError, fetchNextPage]);
  return sought;
}

type Props = {
  session: Session;
  turns: ReturnType<typeof useLinkedTurns>;
  context?: Api["SessionContext"];
  space?: SpaceView;
  choice: Choice;
};

export function Transcript({ session, turns, context, space, choice }: Props) {
  const { pending, unfinished } = useChatState(session);
  const sought = useSoughtTurn(turns);
  const scroller = useRef<HTMLDivElement>(null);
  const busy = Boolean(pending);
  // The box is laid out from its end, so it follows a reply by itself until the user scrolls away.
  useEffect(() => {
    if (busy) scroller.current?.scrollTo({ top: 0 });
  }, [busy]);
  const seen = new Set(context?.turns.map((turn) => turn.number));
  const dropped = new Set(context?.dropped);
  const base = context?.checkpoints.at(-1);
  return (
    <div ref={scroller} className="transcript">
      <div>
        {!turns.query.data && <Pending query={turns.query} />}
        {turns.query.data && turns.items.length === 0 && !pending && !unfinished && (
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
              <Exchange
                label={`Turn ${turn.number}`}
                message={turn.message}
                reply={turn.reply}
                unseen={unseen}
                sought={turn.number === sought}
              >
                <span>
                  #{turn.number} · {turn.author && `${turn.author} · `}
                  {turn.provider} · {turn.model} · {time(turn.createdAt)} ·
                </span>
                <Link className="mono" href={stepUrl(refOf(turn))} title="Open the recorded call">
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
              {space?.checkpoints
                .filter((checkpoint) => isSavedAt(checkpoint, session, turn))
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
        {unfinished && (
          <article className="exchange" aria-label="Unfinished reply">
            <div className="answered">
              <LongText text={unfinished} markdown unfolded />
            </div>
            <footer className="row wrap muted small">
              <span className="chip incomplete">unfinished, and not sent to the model</span>
              <CopyButton label="Copy" text={() => unfinished} />
            </footer>
          </article>
        )}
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
