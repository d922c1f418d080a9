// The Vercel AI SDK: a tool loop, then a branch from its first node. After `npm ci` in this folder:
//
// forkmind run --provider mock -- node vercel-ai.js [MODEL]

import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, tool } from "ai";
import { z } from "zod";

const proxy = process.env.FORKMIND_PROXY ?? "http://127.0.0.1:4500";

function model(headers) {
  const openai = createOpenAI({ baseURL: `${proxy}/v1`, apiKey: process.env.OPENAI_API_KEY ?? "none", headers });
  return openai(process.argv[2] ?? "gpt-4o-mini");
}

const temperature = tool({
  description: "The temperature in a city.",
  inputSchema: z.object({ city: z.string() }),
  execute: ({ city }) => ({ Oslo: "4 C", Lima: "19 C", Cairo: "28 C" })[city] ?? "unknown",
});

async function ask(prompt, parent) {
  const { steps, text } = await generateText({
    model: model(),
    prompt,
    tools: { temperature },
    stopWhen: stepCountIs(5),
    // Only the first step names the parent, so the rest of the loop chains onto it.
    prepareStep: ({ stepNumber }) =>
      parent && stepNumber === 0 ? { model: model({ "x-forkmind-parent": parent }) } : undefined,
  });
  const nodes = steps.map((step) => step.response.headers["x-forkmind-node-id"]);
  console.log(nodes.join(" > "), text);
  return nodes;
}

const nodes = await ask("Is Oslo warmer than Lima?");
// This question shares no history with the first, so without the header it would be a new root.
await ask("How warm is Cairo?", nodes[0]);
