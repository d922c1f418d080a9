/** The ways to ask "Why?" of a reply: on a tool call, on selected text, and with a key. */
import { SearchCheck } from "lucide-react";
import { type CSSProperties, useEffect, useState } from "react";
import { type AttemptRef, shownRef } from "../api/refs";
import type { Api } from "../api/types";
import { useKeys } from "../components/useKeys";
import { ASK, useWhyAddress } from "./address";
import { askAbout, asWritten, type Behaviour, callBehaviour } from "./form";

function useAsking(ref: AttemptRef) {
  const { show } = useWhyAddress();
  return (behaviour?: Behaviour) => {
    if (behaviour) askAbout(ref, behaviour);
    show(ASK);
  };
}

export function WhyThisCall({ node, tool }: { node: Api["Node"]; tool: string }) {
  const ask = useAsking(shownRef(node));
  return (
    <button
      type="button"
      className="why-button"
      title={`Why did it call ${tool}? (w)`}
      onClick={() => ask(callBehaviour(tool, node.turn.toolCalls.length))}
    >
      <SearchCheck /> Why?
    </button>
  );
}

type Selected = { text: string; position: CSSProperties };

/** What is selected within a reply's text, and the point just under its end. */
function readSelection(): Selected | undefined {
  const selection = document.getSelection();
  const text = selection?.toString().trim();
  if (!selection || !text) return undefined;
  const range = selection.getRangeAt(0);
  const start = range.startContainer;
  const element = start instanceof Element ? start : start.parentElement;
  if (!element?.closest(".message.reply") || element.closest(".toolbox, h3, details")) return undefined;
  const end = [...range.getClientRects()].findLast((rect) => rect.width > 0);
  return end && { text, position: { top: end.bottom + 6, right: Math.max(8, window.innerWidth - end.right - 30) } };
}

function useSelection() {
  const [selected, setSelected] = useState<Selected>();
  useEffect(() => {
    const read = () => setSelected(readSelection());
    document.addEventListener("selectionchange", read);
    document.addEventListener("scroll", read, true);
    return () => {
      document.removeEventListener("selectionchange", read);
      document.removeEventListener("scroll", read, true);
    };
  }, []);
  return selected;
}

/** The button for the whole reply. While some of its text is selected, a second one floats beside that. */
export function WhyThisReply({ node }: { node: Api["Node"] }) {
  const ask = useAsking(shownRef(node));
  const selected = useSelection();
  function askAboutSelection() {
    const text = readSelection()?.text;
    ask(text ? { contains: asWritten(text, node.turn.text) } : undefined);
    document.getSelection()?.removeAllRanges();
  }
  useKeys({ w: askAboutSelection });
  // Pressing a button would otherwise clear the selection before the click.
  const handlers = { onClick: askAboutSelection, onMouseDown: (event: React.MouseEvent) => event.preventDefault() };
  return (
    <>
      <button type="button" className="why-button" title="Find what caused this reply (w)" {...handlers}>
        <SearchCheck /> Why?
      </button>
      {selected && (
        <button type="button" className="primary why-selection" style={selected.position} {...handlers}>
          <SearchCheck /> Why did it say this?
        </button>
      )}
    </>
  );
}
