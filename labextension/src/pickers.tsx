import { Dialog, InputDialog, showDialog } from "@jupyterlab/apputils";
import {
  addIcon,
  deleteIcon,
  HTMLSelect,
  refreshIcon,
  ToolbarButtonComponent,
} from "@jupyterlab/ui-components";
import React from "react";

import type { Chat } from "./chat";

const OTHER = "Other…";
const NO_MODEL = "No model yet";

function Picker(props: {
  label: string;
  value: string;
  options: string[];
  pick: (value: string) => void;
}): React.ReactElement {
  return (
    <HTMLSelect
      className="pk-picker"
      title={props.label}
      aria-label={props.label}
      value={props.value}
      options={[...new Set([props.value, ...props.options])]}
      onChange={({ target }) => props.pick(target.value)}
    />
  );
}

export async function startNamedConversation(chat: Chat): Promise<void> {
  const { value } = await InputDialog.getText({ title: "New conversation", label: "Name" });
  if (value?.trim()) chat.showType(chat.type, value.trim().replace(/:/g, " "));
}

async function deleteConversation(chat: Chat): Promise<void> {
  const { button } = await showDialog({
    title: `Delete the conversation "${chat.name}"?`,
    body: "It cannot be brought back. Cells and variables stay as they are.",
    buttons: [Dialog.cancelButton(), Dialog.warnButton({ label: "Delete" })],
  });
  if (button.accept) await chat.command("delete");
}

export function ConversationBar({ chat }: { chat: Chat }): React.ReactElement {
  const actions = [
    [addIcon, "New named conversation", () => startNamedConversation(chat)],
    [refreshIcon, "Start this conversation anew", () => chat.command("reset")],
    [deleteIcon, "Delete this conversation", () => deleteConversation(chat)],
  ] as const;
  return (
    <div className="pk-bar" role="toolbar" aria-label="Conversations">
      <Picker
        label="Conversation"
        value={chat.name}
        options={chat.state?.names ?? []}
        pick={(name) => chat.show(true, name)}
      />
      {actions.map(([icon, tooltip, act]) => (
        <ToolbarButtonComponent
          key={tooltip}
          icon={icon}
          tooltip={tooltip}
          enabled={!chat.turn && !!chat.state}
          onClick={() => void act()}
        />
      ))}
    </div>
  );
}

export function SettingsBar({ chat }: { chat: Chat }): React.ReactElement | null {
  const { state } = chat;
  if (!state) return null;
  const set = (setting: string, value: string) => chat.link.send({ type: "pick", setting, value });
  async function pickModel(model: string | null): Promise<void> {
    const question = { title: "Model", label: "A litellm id, such as ollama_chat/qwen3" };
    if (model === OTHER) model = (await InputDialog.getText(question)).value;
    if (model && model !== NO_MODEL) set("model", model);
  }
  const { meter } = state;
  return (
    <>
      <div className="pk-bar pk-settings">
        <Picker
          label="Model"
          value={state.model ?? NO_MODEL}
          options={[...state.models, OTHER]}
          pick={(model) => void pickModel(model)}
        />
        <Picker
          label="Agent type"
          value={chat.type}
          options={state.types}
          pick={(type) => chat.showType(type)}
        />
        <Picker
          label="Approval policy"
          value={state.approve ?? "ask"}
          options={state.policies}
          pick={(policy) => set("approve", policy)}
        />
      </div>
      {meter && (
        <div className="pk-meter">
          <span>Cost {meter.cost}</span>
          <span>Context {meter.used.toLocaleString()} tokens</span>
          {meter.window && (
            <meter aria-label="Context used" value={meter.used} max={meter.window} />
          )}
        </div>
      )}
    </>
  );
}
