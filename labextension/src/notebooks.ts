import { Notification } from "@jupyterlab/apputils";
import type { Cell } from "@jupyterlab/cells";
import type { IEditorLanguageRegistry } from "@jupyterlab/codemirror";
import { type INotebookTracker, NotebookActions, type NotebookPanel } from "@jupyterlab/notebook";

import { CellServer } from "./cells";
import { Chat } from "./chat";
import { NOT_INSTALLED } from "./kernel-state";
import { type Context, Link } from "./link";
import type { Proposal } from "./messages";
import { ProposalView } from "./proposal";

const CALLS_THE_AGENT = /^\s*%%?agent\b|_magic\(\s*["']agent["']/m;

export function cellWithId(panel: NotebookPanel, id: string | undefined): Cell | undefined {
  return panel.content.widgets.find((cell) => cell.model.id === id);
}

/** Gives each open notebook a chat and a cell server, however many views it has. */
export class Notebooks {
  private chats = new WeakMap<Context, Chat>();

  constructor(
    tracker: INotebookTracker,
    private languages: IEditorLanguageRegistry,
    private onUnseenQuestion: (chat: Chat, panel: NotebookPanel) => void,
  ) {
    tracker.forEach((panel) => this.adopt(panel));
    tracker.widgetAdded.connect((_, panel) => this.adopt(panel));
    // Sent just ahead of the cell, this loads the extension and says which notebook is asking.
    NotebookActions.executionScheduled.connect((_, { notebook, cell }) => {
      const panel = tracker.find((each) => each.content === notebook);
      if (panel && CALLS_THE_AGENT.test(cell.model.sharedModel.getSource())) {
        void this.chatOf(panel)
          .link.execute()
          .then((outcome) => {
            if (outcome === "missing") Notification.warning(NOT_INSTALLED, { autoClose: 10000 });
          });
      }
    });
  }

  chatOf(panel: NotebookPanel): Chat {
    let chat = this.chats.get(panel.context);
    if (!chat) {
      chat = new Chat(new Link(panel.context));
      new CellServer(chat.link);
      this.chats.set(panel.context, chat);
    }
    return chat;
  }

  private adopt(panel: NotebookPanel): void {
    const chat = this.chatOf(panel);
    let shown: Proposal | null = null;
    let view: ProposalView | null = null;
    chat.changed.connect(() => {
      const proposal = chat.turn?.proposal ?? null;
      if (proposal?.question === shown?.question) return;
      shown = proposal;
      view?.dispose();
      const cell = cellWithId(panel, proposal?.cell);
      if (proposal && cell) {
        view = new ProposalView(proposal, chat.link);
        void view.showIn(cell, this.languages);
      }
      // A reload loses the cell's widget, and its buttons with it.
      if (proposal && !chat.sawTurnStart) this.onUnseenQuestion(chat, panel);
    }, panel);
  }
}
