import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
import { unifiedMergeView } from "@codemirror/merge";
import { EditorState, type Extension } from "@codemirror/state";
import { EditorView, keymap } from "@codemirror/view";
import type { Cell } from "@jupyterlab/cells";
import { type IEditorLanguageRegistry, jupyterTheme } from "@jupyterlab/codemirror";
import { type PanelLayout, Widget } from "@lumino/widgets";

import type { Link } from "./link";
import type { Proposal } from "./messages";

/** Put a widget between a cell's editor and its outputs. */
function addBelowEditor(cell: Cell, widget: Widget): void {
  const layout = cell.layout as PanelLayout;
  layout.insertWidget(layout.widgets.indexOf(cell.inputArea!.parent!) + 1, widget);
}

/** A proposed edit, in an editor of its own: the cell's text is untouched until it is allowed. */
export class ProposalView extends Widget {
  private editor?: EditorView;

  constructor(
    private proposal: Proposal,
    private link: Link,
  ) {
    super();
    this.node.className = "pk-in-cell pk-proposal pk-turn";
    this.node.dataset.lmSuppressShortcuts = "true";
  }

  async showIn(cell: Cell, languages: IEditorLanguageRegistry): Promise<void> {
    const language = await languages.getLanguage(cell.model.mimeType);
    await cell.ready;
    if (this.isDisposed) return;
    this.editor = new EditorView({
      parent: this.node,
      doc: this.proposal.after,
      extensions: [...this.extensions(), language?.support ?? []],
    });
    const choices = this.node.appendChild(document.createElement("div"));
    choices.className = "pk-choices";
    const hint = this.proposal.amendable ? " You can change it here first." : "";
    const label = Object.assign(document.createElement("span"), {
      textContent: this.proposal.text + hint,
    });
    choices.append(this.button("Allow", "y"), this.button("Deny", "n"), label);
    addBelowEditor(cell, this);
    // "Fix with agent" is below the error, which may have pushed the cell's top out of sight.
    if (cell.hasClass("jp-mod-active")) this.node.scrollIntoView({ block: "nearest" });
  }

  private extensions(): Extension[] {
    const { question, before, amendable } = this.proposal;
    return [
      jupyterTheme,
      history(),
      keymap.of([...defaultKeymap, ...historyKeymap]),
      unifiedMergeView({ original: before, mergeControls: false, allowInlineDiffs: true }),
      EditorState.readOnly.of(!amendable),
      EditorView.contentAttributes.of({ "aria-label": "Proposed edit" }),
      EditorView.updateListener.of(({ docChanged, state }) => {
        if (docChanged) this.link.send({ type: "amend", question, code: state.doc.toString() });
      }),
    ];
  }

  private button(label: string, option: string): HTMLButtonElement {
    const { question } = this.proposal;
    const button = Object.assign(document.createElement("button"), { textContent: label });
    button.onclick = ({ detail }) => {
      if (detail < 2) this.link.send({ type: "answer", question, option });
    };
    return button;
  }

  override dispose(): void {
    this.editor?.destroy();
    super.dispose();
  }
}
