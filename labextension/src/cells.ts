/** The kernel's requests on a notebook's cells, served from the live document. */

import { type ICellModel, isCodeCellModel } from "@jupyterlab/cells";
import type * as nbformat from "@jupyterlab/nbformat";
import type { INotebookModel } from "@jupyterlab/notebook";

import type { Link } from "./link";
import type { Request } from "./messages";

type Reply = { result?: unknown; conflict?: string; missing?: true; error?: string };
type Target = { id: string; expected: string; source: string };
type Update = {
  id: string;
  number: number;
  outputs: nbformat.IOutput[];
  count: number | null;
  running: boolean;
  trusted: boolean;
};

const REMEMBERED_REPLIES = 20;

export function errorOf(cell: ICellModel): string {
  if (!isCodeCellModel(cell)) return "";
  for (let at = cell.outputs.length - 1; at >= 0; at--) {
    const output = cell.outputs.get(at);
    if (output.type === "error") return String((output.toJSON() as nbformat.IError).ename);
  }
  return "";
}

/** Changes only what differs, so that cursors and other people's edits stay in place. */
function setSource(cell: ICellModel, source: string): void {
  const [old, next] = [[...cell.sharedModel.getSource()], [...source]];
  const most = Math.min(old.length, next.length);
  let [head, tail] = [0, 0];
  while (head < most && old[head] === next[head]) head++;
  while (tail < most - head && old.at(-1 - tail) === next.at(-1 - tail)) tail++;
  const units = (end: number) => old.slice(0, end).join("").length;
  const middle = next.slice(head, next.length - tail).join("");
  cell.sharedModel.updateSource(units(head), units(old.length - tail), middle);
}

export class CellServer {
  private replies = new Map<string, Reply>();
  private lastUpdate = new Map<string, number>();

  constructor(private link: Link) {
    link.received.connect((_, message) => {
      if (message.type === "request") this.serve(message);
    });
  }

  private get model(): INotebookModel {
    return this.link.context.model;
  }

  private serve({ id, method, params, expires }: Request): void {
    const now = Date.now() / 1000;
    if (!this.link.context.isReady || (expires !== null && now > expires)) return;
    const reply = this.replies.get(id) ?? this.attempt(method, params);
    // Reads are safe to repeat, and large.
    if (!("result" in reply) || method === "show") this.replies.set(id, reply);
    if (this.replies.size > REMEMBERED_REPLIES) this.replies.delete([...this.replies.keys()][0]);
    this.link.send({ type: "reply", id, now, ...reply });
  }

  private attempt(method: string, params: object): Reply {
    try {
      if (this.model.readOnly && ["insert", "replace", "delete"].includes(method)) {
        return { error: "it is read-only" };
      }
      return this.methods[method](params as never);
    } catch (error) {
      return { error: String(error) };
    }
  }

  private indexOf(id: string): number {
    return this.model.sharedModel.cells.findIndex((cell) => cell.getId() === id);
  }

  private withCell(id: string, act: (cell: ICellModel, at: number) => Reply): Reply {
    const at = this.indexOf(id);
    return at < 0 ? { missing: true } : act(this.model.cells.get(at), at);
  }

  private methods: Record<string, (params: never) => Reply> = {
    attach: ({ notebook }: { notebook: string }) => {
      const own = this.model.getMetadata("pikuri") ?? {};
      if (own.id !== notebook) this.model.setMetadata("pikuri", { ...own, id: notebook });
      return this.methods.cells(undefined as never);
    },

    cells: () => ({
      result: [...this.model.cells].map((cell) => [
        cell.id,
        cell.type,
        cell.sharedModel.getSource(),
        isCodeCellModel(cell) ? cell.executionCount : null,
        errorOf(cell),
      ]),
    }),

    read: ({ id }: Target) =>
      this.withCell(id, (cell) => ({
        result: { ...cell.toJSON(), id, source: cell.sharedModel.getSource() },
      })),

    insert: ({
      cell,
      after,
    }: {
      cell: nbformat.ICell & { id: string };
      after: string[] | null;
    }) => {
      if (this.indexOf(cell.id) < 0) {
        const anchor = after?.map((id) => this.indexOf(id)).find((at) => at >= 0);
        const at = after === null ? 0 : anchor === undefined ? this.model.cells.length : anchor + 1;
        this.model.sharedModel.insertCell(at, cell);
      }
      return {};
    },

    replace: ({ id, expected, source }: Target) =>
      this.withCell(id, (cell) => {
        const current = cell.sharedModel.getSource();
        if (current !== expected && current !== source) return { conflict: current };
        if (cell.getMetadata("editable") === false) return { error: "the cell is locked" };
        setSource(cell, source);
        return {};
      }),

    delete: ({ id, expected }: Target) =>
      this.withCell(id, (cell, at) => {
        const current = cell.sharedModel.getSource();
        if (current !== expected) return { conflict: current };
        if (cell.getMetadata("deletable") === false) return { error: "the cell is locked" };
        this.model.sharedModel.deleteCell(at);
        return {};
      }),

    show: ({ id, number, outputs, count, running, trusted }: Update) =>
      this.withCell(id, (cell) => {
        if (!isCodeCellModel(cell)) return { missing: true };
        if (number && this.lastUpdate.get(id) !== number - 1) return { result: false };
        this.lastUpdate.set(id, number);
        if (!number) {
          cell.outputs.clear();
          cell.trusted = trusted;
          // JupyterLab only ever sets this, and the server signs the notebook by it.
          if (!trusted) cell.deleteMetadata("trusted");
        }
        for (const output of outputs) cell.outputs.add(output);
        cell.executionCount = count;
        cell.executionState = running ? "running" : "idle";
        return { result: true };
      }),
  };
}
