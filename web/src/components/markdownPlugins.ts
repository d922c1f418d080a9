/** Changes to a parsed Markdown text, so that rendering hides nothing of what was recorded. */

type Point = { offset: number };
type Ast = {
  type: string;
  label?: string;
  url?: string;
  value?: string;
  children?: Ast[];
  position?: { start: Point; end: Point };
};

/** Prompts are full of tags such as <context>. They, and link definitions, are shown as the text that they are. */
export function htmlAsText() {
  return function visit(node: Ast) {
    node.children = node.children?.map((child) => {
      visit(child);
      if (child.type !== "html" && child.type !== "definition") return child;
      const text = { type: "text", value: child.value ?? `[${child.label}]: ${child.url}` };
      return node.type === "root" ? { type: "paragraph", children: [text] } : text;
    });
    if (!node.children) delete node.children;
  };
}

/** Whether what Markdown takes for emphasis is part of a name, a path or a product: `__init__.py`, `2*3*4`. */
function isCode(source: string, start: number, end: number) {
  const written = source.slice(start, end);
  const before = source.slice(Math.max(0, start - 1), start);
  const after = source.slice(end, end + 2);
  if (written.startsWith("_")) {
    const isOneName = !/\s/.test(written) && written.slice(1, -1).includes("_");
    return isOneName || /[./]/.test(before) || /^(?:[(/]|\.\w)/.test(after);
  }
  const isGlob = /^\*+[./]/.test(written) && /[/\w]/.test(before + after.slice(0, 1));
  return isGlob || (/\w/.test(before) && /^\w/.test(after));
}

/** Such code keeps its underscores and asterisks. */
export function codeAsText() {
  return (tree: Ast, file: { value: unknown }) => {
    const source = String(file.value);
    function visit(node: Ast) {
      if (!node.children) return;
      node.children = node.children.flatMap((child) => {
        visit(child);
        if (!child.position || (child.type !== "strong" && child.type !== "emphasis")) return [child];
        const start = child.position.start.offset;
        if (!isCode(source, start, child.position.end.offset)) return [child];
        const marks = { type: "text", value: source.slice(start, start + (child.type === "strong" ? 2 : 1)) };
        return [marks, ...(child.children ?? []), marks];
      });
    }
    visit(tree);
  };
}
