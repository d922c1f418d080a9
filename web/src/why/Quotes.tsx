/** Quotations from a request, with where they lie. */
import { Link } from "wouter";
import type { Quote } from "./types";
import { capitalised } from "./words";

const MOST_COPIES = 3;

/** It leads to the quotation's place in the conversation. */
export const MarkedQuote = ({ quote, href }: { quote: Quote; href: string }) => (
  <Link className="why-quote" href={href} title="Show it in the conversation">
    <mark>{quote.text}</mark>
    <div className="small">
      {capitalised([quote.where, ...(quote.alsoIn ?? []).slice(0, MOST_COPIES)].join("; also "))}
    </div>
  </Link>
);

export const QuoteList = ({ quotes }: { quotes: Quote[] }) => (
  <ul className="why-quotes">
    {quotes.map((quote, at) => (
      <li key={at}>
        <div className="line small muted">{capitalised(quote.where)}</div>
        <div className="line" title={quote.text}>
          {quote.text}
        </div>
      </li>
    ))}
  </ul>
);
