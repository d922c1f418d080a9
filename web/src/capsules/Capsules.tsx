import { Link } from "wouter";
import type { Api } from "../api/types";
import { SearchBox } from "../components/Filters";
import { Command, Empty, More, Pending } from "../components/States";
import { useParam } from "../components/useParam";
import { capsuleUrl, count, number, size, time, UNKNOWN } from "../format";
import { type Capsule, useCapsuleStats, useCapsules } from "./hooks";
import { Marks, segmentsOf, titleOf } from "./Parts";
import { Replicas } from "./Replicas";
import "./capsules.css";

const NothingArchived = () => (
  <Empty title="There are no capsules yet">
    <p>A capsule moves context out of a model's window into encrypted storage, and gives back exactly what went in.</p>
    <p>
      Open a step of a <Link href="/">conversation</Link> and press Archive, or archive the newest:
    </p>
    <Command>forkmind context save --from-node HEAD</Command>
  </Empty>
);

const Totals = ({ total, bytes, tokensEstimated, forgotten }: Api["CapsuleStats"]) => (
  <span className="muted">
    {count(total, "capsule")}
    {bytes > 0 && ` · ${size(bytes)} · about ${count(tokensEstimated, "token")}`}
    {forgotten > 0 && ` · ${number(forgotten)} forgotten`}
  </span>
);

function Row({ capsule }: { capsule: Capsule }) {
  const known = capsule.state !== "damaged";
  return (
    <tr>
      <td className="wide">
        <Link className="cover" href={capsuleUrl(capsule.id)}>
          {titleOf(capsule)}
        </Link>
        <div className="muted">{capsule.problem ?? capsule.digest ?? "No digest"}</div>
      </td>
      <td>
        <div className="row">
          <Marks capsule={capsule} />
        </div>
      </td>
      <td className="mono muted">{capsule.id}</td>
      <td className="figure">{known ? number(segmentsOf(capsule).length) : UNKNOWN}</td>
      <td className="figure">{known ? size(capsule.bytes) : UNKNOWN}</td>
      <td className="figure muted">{known ? time(capsule.createdAt) : UNKNOWN}</td>
    </tr>
  );
}

export function Capsules() {
  const [text] = useParam("q");
  const { query, items } = useCapsules(text);
  const { data: stats, error } = useCapsuleStats();
  return (
    <div className="page">
      <title>Capsules · ForkMind</title>
      <header className="bar">
        <h1 className="grow">Capsules</h1>
        {stats && <Totals {...stats} />}
      </header>
      <search className="filters">
        <SearchBox label="Search titles, digests and ids" />
      </search>
      <div className="scroll">
        {error && !query.error && (
          <div className="replicas">
            <p className="notice error" role="alert">
              {error.message}
            </p>
          </div>
        )}
        {stats && stats.total + stats.replicas.length > 0 && <Replicas replicas={stats.replicas} />}
        {!query.data || query.error ? (
          <Pending query={query} />
        ) : items.length > 0 ? (
          <table className="list">
            <thead>
              <tr>
                <th className="wide">Capsule</th>
                <th aria-label="State" />
                <th>Id</th>
                <th className="figure">Segments</th>
                <th className="figure">Size</th>
                <th className="figure">Saved</th>
              </tr>
            </thead>
            <tbody>
              {items.map((capsule) => (
                <Row key={capsule.id} capsule={capsule} />
              ))}
            </tbody>
          </table>
        ) : text ? (
          <Empty title="No capsule matches">
            <p>The messages inside capsules are not searched.</p>
            <Link href="/capsules">Clear the search</Link>
          </Empty>
        ) : (
          <NothingArchived />
        )}
        <More query={query} />
      </div>
    </div>
  );
}
