import { Button } from "@jupyterlab/ui-components";
import React, { useEffect, useRef, useState } from "react";

import type { Chat } from "./chat";
import type { Completion, Incoming } from "./messages";

const MENTION = /(?:^|[^\w@])@([\p{L}\p{N}_./:~-]*)$/u;
const MOST_CELLS = 5;

export function cellMention(id: string): string {
  return `cell:${id.length === 36 ? id.slice(0, 8) : id}`;
}

function matchingCells(chat: Chat, typed: string): Completion[] {
  const wanted = typed.replace(/^c(e(l(l:?)?)?)?$|^cell:/, "").toLowerCase();
  return [...chat.link.context.model.cells]
    .map((cell, at) => ({ id: cell.id, at, source: cell.sharedModel.getSource().trim() }))
    .filter(({ source }) => source && source.toLowerCase().includes(wanted))
    .slice(0, MOST_CELLS)
    .map(({ id, at, source }) => ({
      text: cellMention(id),
      detail: `#${at + 1} ${source.slice(0, 60)}`,
    }));
}

function useCompletions(chat: Chat, typed: string | null): Completion[] {
  const [fromKernel, setFromKernel] = useState<Completion[]>([]);
  useEffect(() => {
    setFromKernel([]);
    if (typed === null) return;
    const hear = (_: unknown, message: Incoming) => {
      if (message.type === "completions" && message.typed === typed) setFromKernel(message.found);
    };
    chat.link.received.connect(hear);
    chat.link.send({ type: "complete", typed });
    return () => void chat.link.received.disconnect(hear);
  }, [chat, typed]);
  return typed === null ? [] : [...fromKernel, ...matchingCells(chat, typed)];
}

interface Props {
  chat: Chat;
  enterSends: boolean;
  send: (prompt: string) => void;
}

export function Composer({ chat, enterSends, send }: Props): React.ReactElement {
  const area = useRef<HTMLTextAreaElement>(null);
  const [typed, setTyped] = useState<string | null>(null);
  const [chosen, choose] = useState(0);
  // React needs a controlled input's new value at once, or the caret jumps.
  const [, rerender] = useState("");
  const completions = useCompletions(chat, typed);

  function type(text: string, caret: number): void {
    chat.draft = text;
    rerender(text);
    setTyped(MENTION.exec(text.slice(0, caret))?.[1] ?? null);
    choose(0);
  }

  function complete({ text }: Completion): void {
    const input = area.current!;
    const mention = text.endsWith("/") ? text : /\s/.test(text) ? `"${text}" ` : `${text} `;
    const end = input.selectionStart;
    input.setRangeText(mention, end - (typed?.length ?? 0), end, "end");
    type(input.value, input.selectionStart);
  }

  function submit(): void {
    const prompt = chat.draft;
    if (!prompt.trim()) return;
    type("", 0);
    send(prompt);
  }

  function onKeyDown(event: React.KeyboardEvent): void {
    const { key, shiftKey, ctrlKey, metaKey } = event;
    const step = { ArrowDown: 1, ArrowUp: completions.length - 1 }[key];
    if (event.nativeEvent.isComposing) return;
    if (completions.length && step !== undefined) choose((chosen + step) % completions.length);
    else if (completions[chosen] && ["Tab", "Enter"].includes(key)) complete(completions[chosen]);
    else if (completions.length && key === "Escape") setTyped(null);
    else if (key === "Enter" && (ctrlKey || metaKey || shiftKey !== enterSends)) submit();
    else return;
    event.preventDefault();
  }

  const steers = chat.turn?.name === chat.name;
  return (
    <div className="pk-composer">
      {completions.length > 0 && (
        <ul id="pk-completions" role="listbox" aria-label="Mentions">
          {completions.map((completion, at) => (
            <li
              id={`pk-completion-${at}`}
              key={at}
              role="option"
              aria-selected={at === chosen}
              onMouseDown={(event) => {
                event.preventDefault();
                complete(completion);
              }}
            >
              {completion.text} <span>{completion.detail}</span>
            </li>
          ))}
        </ul>
      )}
      <textarea
        ref={area}
        rows={Math.min(Math.max(chat.draft.split("\n").length, 3), 10)}
        aria-label="Message the agent"
        aria-autocomplete="list"
        aria-controls="pk-completions"
        aria-activedescendant={completions.length ? `pk-completion-${chosen}` : undefined}
        placeholder={
          steers ? "Steer the agent…" : "Ask the agent. @ adds a variable, cell or file."
        }
        value={chat.draft}
        onChange={({ target }) => type(target.value, target.selectionStart)}
        onKeyDown={onKeyDown}
        onBlur={() => setTyped(null)}
      />
      <div className="pk-composer-buttons">
        {chat.turn && (
          <Button
            className="jp-mod-styled jp-mod-warn"
            onClick={() => chat.link.kernel?.interrupt()}
          >
            Stop
          </Button>
        )}
        <Button
          className="jp-mod-styled jp-mod-accept"
          disabled={!chat.draft.trim()}
          onClick={submit}
        >
          {steers ? "Steer" : "Send"}
        </Button>
      </div>
    </div>
  );
}
