/** What the kernel sends. `docs/architecture.md` describes the protocol. */

/** It must equal the Python package's. */
export const VERSION = "0.1.0";

export interface Proposal {
  question: number;
  cell?: string;
  text: string;
  before: string;
  after: string;
  amendable: boolean;
}

export interface Turn {
  name: string;
  starting: boolean;
  proposal: Proposal | null;
}

export interface State {
  names: string[];
  models: string[];
  types: string[];
  policies: string[];
  model?: string | null;
  approve?: string;
  meter: { cost: string; used: number; window: number | null } | null;
  problem: string;
}

export interface Completion {
  text: string;
  detail: string;
}

export interface Request {
  type: "request";
  id: string;
  method: string;
  params: object;
  /** In seconds, by this browser's clock. */
  expires: number | null;
}

export type Incoming =
  | Request
  | { type: "loaded" }
  | { type: "turn"; turn: Turn | null }
  | { type: "frame"; frame: { whole: boolean } }
  | { type: "state"; state: State }
  | { type: "steered"; id: string; taken: boolean }
  | { type: "said"; text: string; failed: boolean }
  | { type: "completions"; typed: string; found: Completion[] };
