import { type Cell, CodeCell } from "@jupyterlab/cells";
import type { Notebook } from "@jupyterlab/notebook";
import { type PanelLayout, Widget } from "@lumino/widgets";

import { errorOf } from "./cells";

const NOT_FIXABLE = ["", "AgentError", "AgentCancelled", "RecordMismatch", "KeyboardInterrupt"];

/** Keeps a "Fix with agent" button under each of the notebook's errors. */
export function offerFixes(notebook: Notebook, fix: (cell: Cell) => void): void {
  const watched = new WeakSet<Cell>();

  function watch(cell: CodeCell): void {
    let row: Widget | null = null;
    const update = () => {
      const fixable = !cell.isDisposed && !NOT_FIXABLE.includes(errorOf(cell.model));
      if (fixable && !row) {
        row = new Widget();
        row.node.className = "pk-in-cell pk-fix pk-turn";
        const properties = { textContent: "Fix with agent", onclick: () => fix(cell) };
        row.node.append(Object.assign(document.createElement("button"), properties));
        (cell.layout as PanelLayout).addWidget(row);
      } else if (!fixable) {
        row?.dispose();
        row = null;
      }
    };
    cell.model.outputs.changed.connect(update, cell);
    update();
  }

  function watchNewCells(): void {
    for (const cell of notebook.widgets) {
      if (cell instanceof CodeCell && !watched.has(cell)) {
        watched.add(cell);
        void cell.ready.then(() => cell.isDisposed || watch(cell));
      }
    }
  }

  notebook.model?.cells.changed.connect(() => queueMicrotask(watchNewCells), notebook);
  watchNewCells();
}
