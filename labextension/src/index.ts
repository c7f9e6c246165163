import {
  ILayoutRestorer,
  type JupyterFrontEnd,
  type JupyterFrontEndPlugin,
} from "@jupyterlab/application";
import { ICommandPalette, Notification } from "@jupyterlab/apputils";
import type { Cell } from "@jupyterlab/cells";
import { IEditorLanguageRegistry } from "@jupyterlab/codemirror";
import { INotebookTracker, NotebookActions, type NotebookPanel } from "@jupyterlab/notebook";
import { ISettingRegistry } from "@jupyterlab/settingregistry";

import { errorOf } from "./cells";
import type { Chat } from "./chat";
import { cellMention } from "./composer";
import { offerFixes } from "./fix-button";
import { cellWithId, Notebooks } from "./notebooks";
import { startNamedConversation } from "./pickers";
import { moveRecordsWithNotebooks } from "./records";
import { agentIcon, Sidebar } from "./sidebar";

const ID = "jupyter_pikuri:plugin";

function selectedText(cell: Cell | null | undefined): string {
  const editor = cell?.editor;
  if (!editor) return "";
  const { start, end } = editor.getSelection();
  // `substring` takes the ends in either order.
  return cell.model.sharedModel
    .getSource()
    .substring(editor.getOffsetAt(start), editor.getOffsetAt(end));
}

function activate(
  app: JupyterFrontEnd,
  tracker: INotebookTracker,
  languages: IEditorLanguageRegistry,
  palette: ICommandPalette | null,
  registry: ISettingRegistry | null,
  restorer: ILayoutRestorer | null,
): void {
  let sendsSelection = true;
  const selection = () =>
    sendsSelection ? selectedText(tracker.currentWidget?.content.activeCell) : "";
  const sidebar = new Sidebar({
    run: (command) => void app.commands.execute(command),
    send: (prompt) => ask(tracker.currentWidget!, prompt),
    selection,
  });
  // In Notebook 7, activating an open side panel by its id closes it.
  const open = () => (sidebar.isVisible ? sidebar.activate() : app.shell.activateById(sidebar.id));
  const notebooks = new Notebooks(tracker, languages, (chat, panel) => {
    if (panel !== tracker.currentWidget) return;
    open();
    chat.show(true, chat.turn?.name);
  });

  function ask(panel: NotebookPanel, prompt: string, cell = panel.content.activeCell): void {
    notebooks.chatOf(panel).ask(prompt, { cell: cell?.model.id, selection: selection() });
    open();
  }

  function fix(panel: NotebookPanel, cell: Cell): void {
    panel.content.activeCellIndex = panel.content.widgets.indexOf(cell);
    ask(panel, `Fix the error in @${cellMention(cell.model.id)}`, cell);
  }

  async function undo(chat: Chat, turn = ""): Promise<void> {
    await chat.command("undo", turn);
    if (chat.said && !sidebar.isVisible) Notification.info(chat.said.text, { autoClose: 8000 });
  }

  type Subject = { panel: NotebookPanel; chat: Chat; cell: Cell };
  function addCommand(
    name: string,
    label: string,
    act: (subject: Subject) => unknown,
    applies: (subject: Subject) => boolean = () => true,
  ): void {
    const subject = () => {
      const panel = tracker.currentWidget;
      const cell = panel?.content.activeCell;
      const found = panel && cell && { panel, cell, chat: notebooks.chatOf(panel) };
      return found && applies(found) ? found : null;
    };
    app.commands.addCommand(`pikuri:${name}`, {
      label,
      caption: label,
      icon: (args) => (args.toolbar ? agentIcon : undefined),
      isEnabled: () => subject() !== null,
      execute: () => {
        const found = subject();
        return found && act(found);
      },
    });
    palette?.addItem({ command: `pikuri:${name}`, category: "Agent" });
  }

  app.commands.addCommand("pikuri:open", { label: "Open the Agent", execute: open });
  palette?.addItem({ command: "pikuri:open", category: "Agent" });
  addCommand("explain", "Explain Cell with Agent", ({ panel, cell }) =>
    ask(panel, `Explain @${cellMention(cell.model.id)}`),
  );
  addCommand("edit", "Edit Cell with Agent", ({ chat, cell }) => {
    chat.draft = `Edit @${cellMention(cell.model.id)}: ${chat.draft}`;
    open();
  });
  addCommand(
    "fix",
    "Fix Cell with Agent",
    ({ panel, cell }) => fix(panel, cell),
    ({ cell }) => !!errorOf(cell.model),
  );
  addCommand("undo", "Undo the Agent's Last Turn", ({ chat }) => undo(chat));
  addCommand(
    "stop",
    "Stop the Agent",
    ({ chat }) => chat.link.kernel?.interrupt(),
    ({ chat }) => !!chat.turn,
  );
  addCommand("new", "New Agent Conversation", ({ chat }) => {
    open();
    return startNamedConversation(chat);
  });

  // The kernel's HTML holds these buttons, in the sidebar and in cell outputs alike.
  document.addEventListener("click", (event) => {
    const button = (event.target as Element).closest?.(".pk-action");
    const target = /\bpk-target-(\S+)/.exec(button?.className ?? "")?.[1];
    const panel = tracker.find((each) => each.node.contains(button)) ?? tracker.currentWidget;
    if (!button || !target || !panel) return;
    event.preventDefault();
    const cell = cellWithId(panel, target);
    if (button.classList.contains("pk-undo")) void undo(notebooks.chatOf(panel), target);
    else if (!cell)
      Notification.info("That cell is no longer in the notebook.", { autoClose: 4000 });
    else {
      panel.content.activeCellIndex = panel.content.widgets.indexOf(cell);
      if (!button.classList.contains("pk-again")) {
        return void panel.content.scrollToCell(cell, "center");
      }
      void notebooks.chatOf(panel).link.execute({ again: target });
      panel.content.deselectAll();
      void NotebookActions.run(panel.content, panel.sessionContext);
    }
  });

  moveRecordsWithNotebooks(app.serviceManager.contents);
  const addFixButtons = (panel: NotebookPanel) =>
    void panel.context.ready.then(() => offerFixes(panel.content, (cell) => fix(panel, cell)));
  tracker.forEach(addFixButtons);
  tracker.widgetAdded.connect((_, panel) => addFixButtons(panel));
  const follow = () =>
    (sidebar.chat = tracker.currentWidget && notebooks.chatOf(tracker.currentWidget));
  tracker.currentChanged.connect(follow);
  follow();

  void registry?.load(ID).then((settings) => {
    const apply = () => {
      sidebar.enterSends = settings.composite.enterSends === true;
      sendsSelection = settings.composite.sendSelection === true;
      document.body.classList.toggle("pk-no-fix-buttons", !settings.composite.fixButtons);
      sidebar.update();
    };
    settings.changed.connect(apply);
    apply();
  });
  app.shell.add(sidebar, "right", { rank: 50 });
  restorer?.add(sidebar, sidebar.id);
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: ID,
  description:
    "Lets the agent work on a notebook's cells, and shows its conversation in a sidebar.",
  autoStart: true,
  requires: [INotebookTracker, IEditorLanguageRegistry],
  optional: [ICommandPalette, ISettingRegistry, ILayoutRestorer],
  activate,
};

export default plugin;
