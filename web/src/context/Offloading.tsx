/** What offloading saved in a run, and its marks on a call and on a message. */
import { Fragment } from "react";
import type { Api } from "../api/types";
import { ServerLink } from "../components/ServerLink";
import { capsuleUrl, count, dollars, number } from "../format";

const HANDLE = /\[capsule (\w+) · offloaded /g;

const CapsuleLinks = ({ ids }: { ids: string[] }) =>
  ids.map((id, at) => (
    <Fragment key={id}>
      {at > 0 && ", "}
      <ServerLink className="mono" href={capsuleUrl(id)}>
        {id}
      </ServerLink>
    </Fragment>
  ));

function describeMoney({ costSaved, unpriced }: Api["OffloadSavings"]) {
  if (costSaved === null) return "The price is unknown, so offloading may have cost more.";
  const leftOut = unpriced ? ` That leaves out ${count(unpriced, "unpriced call")}.` : "";
  if (costSaved < 0)
    return `Offloading cost about ${dollars(-costSaved)} more, since a batch breaks the cache.${leftOut}`;
  return `Offloading saved about ${dollars(costSaved)}, cache writes included.${leftOut}`;
}

export function Savings({ savings }: { savings: Api["OffloadSavings"] }) {
  const hasPaid = savings.costSaved !== null && savings.costSaved >= 0;
  return (
    <section className={hasPaid ? "notice good" : "notice"} aria-label="Offloading">
      <strong>{describeMoney(savings)}</strong> It took about {number(savings.tokensSaved)} input tokens out of{" "}
      {count(savings.calls, "call")}. The largest request had {number(savings.peakTokens)} tokens instead of about{" "}
      {number(savings.peakTokensWithout)}.
      <details>
        <summary>{count(savings.capsules.length, "capsule")}</summary>
        <CapsuleLinks ids={savings.capsules} />
      </details>
    </section>
  );
}

export const OffloadedCall = ({ mark }: { mark: Api["Offloaded"] }) => (
  <details className="muted offloaded-call">
    <summary>
      <span className="chip replay">offloaded</span> {count(mark.items, "item")} in{" "}
      {count(mark.capsules.length, "capsule")}, about {number(mark.tokens)} tokens
    </summary>
    <CapsuleLinks ids={mark.capsules} />
  </details>
);

/** The capsules that a message's handles name. Any text can look like a handle, so only the call's own count. */
export function capsulesIn(message: Api["Seen"], mark: Api["Offloaded"] | null) {
  if (!mark) return [];
  const named = message.blocks.flatMap((block) => [...block.text.matchAll(HANDLE)].map(([, id]) => id));
  return mark.capsules.filter((id) => named.includes(id));
}

export const OffloadedTo = ({ capsule }: { capsule: string }) => (
  <ServerLink className="chip replay" href={capsuleUrl(capsule)}>
    offloaded to capsule {capsule}
  </ServerLink>
);
