import type { Api } from "../api/types";
import { RoleButton } from "../components/RoleButton";
import type { FanOut } from "./hooks";

type State = Api["LiveAgent"]["state"];
export type Subject = { id: string; name: string; hint?: string | null; running?: boolean };

/** The agents and snapshots that a supervisor still holds, by id. */
export type Held = { agents: Map<string, Api["LiveAgent"]>; snapshots: Map<string, Api["LiveSnapshot"]> };

/** The dialog that is open. The page holds it, so that it outlasts the card that opened it. */
export type Action =
  | ({ verb: "Branch" | "Hint" | "Log" | "Keep" | "Kill" | "Spawn" } & Subject)
  | ({ verb: "Remove"; what: "agent" | "snapshot" | "results" } & Subject)
  | { verb: "Diff"; name: string; fanOut: FanOut };
export type Act = (action: Action) => void;

const TONES = {
  starting: "streaming",
  running: "streaming",
  finished: "complete",
  failed: "error",
  killed: "incomplete",
};

export const isActive = (agent: { state: State }) => agent.state === "starting" || agent.state === "running";

/** Results that were saved before an agent ended still say that it runs. */
export function AgentStatus({ agent, gone }: { agent: { state: State; exitCode: number | null }; gone?: boolean }) {
  if (gone && isActive(agent)) return <span className="status">ended</span>;
  return (
    <span className={`status ${TONES[agent.state]}`}>
      {agent.state}
      {agent.state === "failed" && `, exit ${agent.exitCode}`}
    </span>
  );
}

export const ActionButton = ({ act, primary, ...action }: Action & { act: Act; primary?: boolean }) => (
  <RoleButton needs="admin" type="button" className={primary ? "primary" : undefined} onClick={() => act(action)}>
    {action.verb}
  </RoleButton>
);
