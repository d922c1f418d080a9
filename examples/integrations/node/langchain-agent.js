// LangChain.js: a tool loop, then a branch from its first node. After `npm ci` in this folder:
//
// forkmind run --provider mock -- node langchain-agent.js [MODEL]

import { ChatOpenAI } from "@langchain/openai";
import { createAgent, tool } from "langchain";
import { z } from "zod";

const proxy = process.env.FORKMIND_PROXY ?? "http://127.0.0.1:4500";

const temperature = tool(({ city }) => ({ Oslo: "4 C", Lima: "19 C", Cairo: "28 C" })[city] ?? "unknown", {
  name: "temperature",
  description: "The temperature in a city.",
  schema: z.object({ city: z.string() }),
});

async function ask(question, parent) {
  const nodes = [];

  async function fetchAndNote(url, init) {
    const headers = new Headers(init.headers);
    // Only the first call names the parent, so the rest of the loop chains onto it.
    if (parent && nodes.length === 0) headers.set("x-forkmind-parent", parent);
    const response = await fetch(url, { ...init, headers });
    if (response.ok) nodes.push(response.headers.get("x-forkmind-node-id"));
    return response;
  }

  const model = new ChatOpenAI({
    model: process.argv[2] ?? "gpt-4o-mini",
    apiKey: process.env.OPENAI_API_KEY ?? "none",
    configuration: { baseURL: `${proxy}/v1`, fetch: fetchAndNote },
  });
  const agent = createAgent({ model, tools: [temperature] });
  const { messages } = await agent.invoke({ messages: [{ role: "user", content: question }] });
  console.log(nodes.join(" > "), messages.at(-1).text);
  return nodes;
}

const nodes = await ask("Is Oslo warmer than Lima?");
// This question shares no history with the first, so without the header it would be a new root.
await ask("How warm is Cairo?", nodes[0]);
