/** Searches the open conversation, and steps through the hits. */

import type { UseQueryResult } from "@tanstack/react-query";
import { ChevronDown, ChevronUp, X } from "lucide-react";
import { useEffect, useState } from "react";
import { useLocation, useSearchParams } from "wouter";
import type { Api } from "../api/types";
import { SearchBox } from "../components/Filters";
import { useKeys } from "../components/useKeys";
import { useParam } from "../components/useParam";
import { count, number } from "../format";
import { hasServer } from "../standalone/data";
import { FILTER_NAMES, hitUrl } from "./hooks";
import { Snippet } from "./Marked";
import "./search.css";

type Direction = 1 | -1;

function FilterChip({ name }: { name: string }) {
  const [value, setValue] = useParam(name);
  if (!value) return null;
  return (
    <button type="button" className="small" title={`Remove the ${name} filter`} onClick={() => setValue("")}>
      {name}: {value} <X />
    </button>
  );
}

function tally(total: number, position: number) {
  if (total === 0) return "No hits";
  return position < 0 ? count(total, "hit") : `${number(position + 1)} of ${count(total, "hit")}`;
}

/** `openRef` is the step that the address names, which may be no hit. */
export function HitBar({ query, openRef }: { query: UseQueryResult<Api["Hit"][]>; openRef: string }) {
  const [, navigate] = useLocation();
  const [params] = useSearchParams();
  // Enter may come before the hits of what was just typed.
  const [waiting, setWaiting] = useState<Direction>();
  const searching = Boolean(params.get("q"));
  const hits = query.data ?? [];
  const position = hits.findIndex((hit) => hit.ref === openRef);
  const current = hits[position];

  function step(direction: Direction) {
    const from = position < 0 && direction < 0 ? 0 : position;
    const hit = hits.at((from + direction) % hits.length);
    if (hit) navigate(hitUrl(hit, params));
  }
  useKeys(hits.length > 0 ? { n: () => step(1), N: () => step(-1) } : {});
  useEffect(() => {
    if (!waiting || (searching && query.isPending)) return;
    setWaiting(undefined);
    step(waiting);
  });

  return (
    <search className="filters hits">
      <SearchBox
        label={hasServer ? "Search this conversation" : "Search this run"}
        onEnter={(backwards) => setWaiting(backwards ? -1 : 1)}
      />
      {searching && (
        <>
          <button
            type="button"
            aria-label="Previous hit"
            title="Previous hit (N)"
            disabled={hits.length === 0}
            onClick={() => step(-1)}
          >
            <ChevronUp />
          </button>
          <button
            type="button"
            aria-label="Next hit"
            title="Next hit (n)"
            disabled={hits.length === 0}
            onClick={() => step(1)}
          >
            <ChevronDown />
          </button>
          <span className="tally" aria-live="polite">
            {query.error?.message ?? (query.data ? tally(hits.length, position) : "Searching…")}
          </span>
          {FILTER_NAMES.map((name) => (
            <FilterChip key={name} name={name} />
          ))}
          <span className="line grow muted">{current && <Snippet hit={current} />}</span>
        </>
      )}
    </search>
  );
}
