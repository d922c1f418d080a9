/** How often something happened under several conditions, each as a bar with its 95% interval. */
import type { Rate } from "./types";
import { intervalOf, percent } from "./words";

type Row = { label: string; rate?: Rate | null; tone?: "with" | "without" };

function RateRow({ label, rate, tone }: Row) {
  if (!rate?.samples) return null;
  const [low = 0, high = 1] = rate.interval;
  return (
    <tr className={tone}>
      <th scope="row">{label}</th>
      <td className="why-bar" aria-hidden>
        <div>
          <span style={{ width: percent(rate.rate) }} />
          <i style={{ left: percent(low), width: percent(high - low) }} />
        </div>
      </td>
      <td className="figure">
        <strong>{rate.count}</strong> of {rate.samples}
      </td>
      <td className="figure muted small" title="The 95% interval of the rate">
        {intervalOf(rate)}
      </td>
    </tr>
  );
}

export const Rates = ({ caption, rows }: { caption: string; rows: Row[] }) => (
  <figure className="why-rates">
    <figcaption className="line muted small" title={caption}>
      {caption}
    </figcaption>
    <table>
      <tbody>
        {rows.map((row) => (
          <RateRow key={row.label} {...row} />
        ))}
      </tbody>
    </table>
  </figure>
);
