import type { Contents } from "@jupyterlab/services";

function recordOf(notebook: string | undefined): string | null {
  return notebook?.endsWith(".ipynb") ? notebook.replace(/\.ipynb$/, ".pikuri.json") : null;
}

export function moveRecordsWithNotebooks(contents: Contents.IManager): void {
  contents.fileChanged.connect((_, { type, oldValue, newValue }) => {
    const [from, to] = [recordOf(oldValue?.path), recordOf(newValue?.path)];
    // Most notebooks have no record, and the server refuses to overwrite one.
    if (type === "rename" && from && to) contents.rename(from, to).catch(() => undefined);
  });
}
