import { PathExt } from "@jupyterlab/coreutils";
import { closeIcon, LabIcon, ReactWidget, ToolbarButtonComponent } from "@jupyterlab/ui-components";
import type { Message } from "@lumino/messaging";
import React, { useEffect, useRef } from "react";

import { listen } from "../../jupyter_pikuri/ipython/static/blocks.js";
import type { Chat } from "./chat";
import { Composer } from "./composer";
import { obstacleOf, Placeholder } from "./kernel-state";
import { ConversationBar, SettingsBar } from "./pickers";

export const agentIcon = new LabIcon({
  name: "jupyter_pikuri:agent",
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" width="16">
    <path class="jp-icon3" fill="#616161" fill-rule="evenodd" d="M4 3h16a2 2 0 0 1 2 2v11a2 2 0 0
    1-2 2H9l-5 4v-4a2 2 0 0 1-2-2V5a2 2 0 0 1 2-2zm8 2.5-1.4 3.6L7 10.5l3.6 1.4 1.4 3.6 1.4-3.6
    3.6-1.4-3.6-1.4z"/></svg>`,
});

const NEAR_THE_END = 60;

function Log({ chat }: { chat: Chat }): React.ReactElement {
  const log = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const node = log.current!;
    const draw = () => {
      const following = node.scrollHeight - node.scrollTop - node.clientHeight < NEAR_THE_END;
      const asked = node.querySelector(".pk-question");
      chat.blocks.draw(node);
      const question = node.querySelector(".pk-question");
      if (following || (question && question !== asked)) node.scrollTop = node.scrollHeight;
    };
    listen(node, (message: { type: string }) => chat.link.send(message));
    chat.drawn.connect(draw);
    draw();
    return () => void chat.drawn.disconnect(draw);
  }, [chat]);
  return (
    <div ref={log} className="pk-log pk-turn" role="log" aria-label="Conversation" tabIndex={0} />
  );
}

function Notices({ chat }: { chat: Chat }): React.ReactElement {
  const { said, state, turn } = chat;
  const waitsFor = (stage: string) => (stage === "steering" ? "Queued" : "Waiting for the kernel");
  return (
    <div className="pk-notices" role="status">
      {!state && (
        <p>{chat.link.kernel?.status === "busy" ? "The kernel is busy…" : "Connecting…"}</p>
      )}
      {chat.restarted && (
        <p>The kernel was restarted. The conversation goes on without its variables.</p>
      )}
      {state?.problem && <p className="pk-failure">{state.problem}</p>}
      {said && <p className={said.failed ? "pk-failure" : ""}>{said.text}</p>}
      {turn && turn.name !== chat.name && (
        <p>
          A turn is running in{" "}
          <button onClick={() => chat.show(true, turn.name)}>{turn.name}</button>.
        </p>
      )}
      {chat.outbox.map((message) => (
        <div className="pk-waiting" key={message.id}>
          <span>
            <b>{waitsFor(message.stage)}:</b> {message.prompt}
          </span>
          <ToolbarButtonComponent
            icon={closeIcon}
            tooltip="Take this message back"
            enabled={["waiting", "too late"].includes(message.stage)}
            onClick={() => chat.takeBack(message)}
          />
        </div>
      ))}
    </div>
  );
}

export interface Host {
  run(command: string): void;
  send(prompt: string): void;
  /** The selected text that would go with a message. */
  selection(): string;
}

export class Sidebar extends ReactWidget {
  enterSends = true;
  private current: Chat | null = null;

  constructor(private host: Host) {
    super();
    this.id = "jupyter_pikuri-sidebar";
    this.title.icon = agentIcon;
    this.title.caption = "Agent";
    this.addClass("pk-sidebar");
    this.node.setAttribute("role", "region");
    this.node.setAttribute("aria-label", "Agent");
    this.node.addEventListener("focusin", () => this.update());
  }

  set chat(chat: Chat | null) {
    if (chat === this.current) return;
    this.current?.changed.disconnect(this.update, this);
    this.current?.show(false);
    this.current = chat;
    chat?.changed.connect(this.update, this);
    chat?.show(this.isVisible);
    this.update();
  }

  protected override onAfterShow(): void {
    this.current?.show(true);
    this.update();
  }

  protected override onAfterAttach(message: Message): void {
    super.onAfterAttach(message);
    this.current?.show(this.isVisible);
  }

  protected override onAfterHide(): void {
    this.current?.show(false);
  }

  protected override onActivateRequest(): void {
    requestAnimationFrame(() =>
      this.node.querySelector<HTMLElement>(".pk-composer textarea")?.focus(),
    );
  }

  protected render(): React.ReactElement {
    const chat = this.current;
    if (!chat) return <Placeholder text="Open a notebook to work on it with the agent." />;
    const obstacle = obstacleOf(chat, this.host.run);
    const selection = this.host.selection();
    return (
      <React.Fragment key={chat.id}>
        <h2 className="pk-title">{PathExt.basename(chat.link.context.path)}</h2>
        {obstacle ? (
          <Placeholder {...obstacle} />
        ) : (
          <>
            <ConversationBar chat={chat} />
            <Log chat={chat} />
            <Notices chat={chat} />
            {selection && (
              <div className="pk-selection">
                With your selection: <code>{selection.slice(0, 200)}</code>
              </div>
            )}
            <Composer chat={chat} enterSends={this.enterSends} send={this.host.send} />
            <SettingsBar chat={chat} />
          </>
        )}
      </React.Fragment>
    );
  }
}
