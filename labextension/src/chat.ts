import { UUID } from "@lumino/coreutils";
import { Signal } from "@lumino/signaling";

import { Blocks } from "../../jupyter_pikuri/ipython/static/blocks.js";
import type { Link, Outcome } from "./link";
import type { Incoming, State, Turn } from "./messages";

const RETRY_MS = 2000;

export interface Message {
  id: string;
  prompt: string;
  name: string;
  cell?: string;
  selection?: string;
  stage: "waiting" | "steering" | "too late" | "sent";
}

/** What the sidebar knows of one notebook. A message leaves the outbox only once the kernel has it. */
export class Chat {
  readonly changed = new Signal<this, void>(this);
  readonly drawn = new Signal<this, void>(this);
  readonly blocks = new Blocks();
  readonly id = UUID.uuid4();
  /** The conversation: its name, after its agent type and a colon unless that is `notebook`. */
  name = "default";
  /** False if this page was loaded in the middle of the running turn. */
  sawTurnStart = false;
  state: State | null = null;
  turn: Turn | null = null;
  outbox: Message[] = [];
  said: { text: string; failed: boolean } | null = null;
  /** Why this kernel cannot be used, if it cannot. */
  fault: Exclude<Outcome, "ok" | "aborted"> | null = null;
  restarted = false;
  private typed: string;
  private retrying?: number;
  private watching = false;
  private connection: "none" | "loading" | "loaded" = "none";

  constructor(readonly link: Link) {
    this.typed = sessionStorage.getItem(this.storageKey) ?? "";
    link.received.connect((_, message) => this.hear(message));
    link.reset.connect(() => this.forgetKernel());
    link.context.pathChanged.connect(() => this.connection === "loaded" && this.greet());
    link.context.sessionContext.statusChanged.connect(() => this.advance());
    link.context.sessionContext.connectionStatusChanged.connect((_, status) => {
      // After a reload or a dropped connection, a turn may be waiting for this tab.
      if (status === "connected" && link.kernel?.status !== "idle") this.greet();
      this.advance();
    });
  }

  private get storageKey(): string {
    return `jupyter_pikuri:draft:${this.link.context.path}`;
  }

  get draft(): string {
    return this.typed;
  }

  set draft(text: string) {
    this.typed = text;
    this.announce();
  }

  private announce(): void {
    const unsent = [...this.outbox.map((message) => message.prompt), this.typed];
    sessionStorage.setItem(this.storageKey, unsent.filter(Boolean).join("\n"));
    this.changed.emit();
  }

  private get watch() {
    return { name: this.watching ? this.name : null };
  }

  greet(): void {
    void this.link.context.ready.then(() => {
      this.link.send({ type: "watch", hello: this.link.hello, ...this.watch });
    });
  }

  /** Whether the sidebar shows this chat. */
  show(watching: boolean, name = this.name): void {
    if (watching === this.watching && name === this.name) return;
    [this.watching, this.name, this.said] = [watching, name, null];
    if (this.connection === "loaded" || this.link.kernel?.status !== "idle") this.greet();
    this.advance();
  }

  get type(): string {
    return this.name.includes(":") ? this.name.split(":")[0] : "notebook";
  }

  /** Types share no conversation. */
  showType(type: string, name = this.name.slice(this.name.indexOf(":") + 1)): void {
    this.show(true, type === "notebook" ? name : `${type}:${name}`);
  }

  retry(): void {
    [this.fault, this.connection] = [null, "none"];
    this.advance();
  }

  private forgetKernel(): void {
    this.restarted ||= this.connection === "loaded";
    [this.turn, this.fault, this.connection] = [null, null, "none"];
    for (const message of [...this.outbox].reverse()) this.takeBack(message);
    this.loadUntilHeard();
    this.advance();
  }

  /** After a crash, waiting for the kernel to say "idle" and asking once is not always enough. */
  private loadUntilHeard(): void {
    clearInterval(this.retrying);
    this.retrying = window.setInterval(() => {
      const { context, kernel, usable } = this.link;
      if (context.isDisposed || !this.watching || this.fault) clearInterval(this.retrying);
      else if (usable && kernel?.status !== "busy") void this.load();
    }, RETRY_MS);
  }

  private hear(message: Incoming): void {
    if (message.type === "loaded") return this.greet();
    if (message.type === "request" || message.type === "completions") return;
    [this.connection, this.fault] = ["loaded", null];
    if (message.type === "frame") {
      if (this.blocks.apply(message.frame)) this.drawn.emit();
      else this.greet();
      if (!message.frame.whole) return;
      clearInterval(this.retrying);
    } else if (message.type === "turn") {
      this.sawTurnStart = !!message.turn && (this.sawTurnStart || message.turn.starting);
      this.turn = message.turn;
      this.restarted &&= !message.turn;
    } else if (message.type === "state") {
      this.state = message.state;
    } else if (message.type === "said") {
      this.said = message;
    } else {
      const sent = this.outbox.find(({ id }) => id === message.id);
      if (sent) sent.stage = "too late";
      if (message.taken) this.outbox = this.outbox.filter((each) => each !== sent);
    }
    this.advance();
  }

  ask(prompt: string, about: { cell?: string; selection?: string }): void {
    this.said = null;
    const { name } = this;
    this.outbox.push({ id: UUID.uuid4(), prompt, name, stage: "waiting", ...about });
    this.advance();
  }

  takeBack(message: Message): void {
    this.outbox = this.outbox.filter((each) => each !== message);
    this.draft = [message.prompt, this.typed].filter(Boolean).join("\n");
  }

  async command(command: "reset" | "delete" | "undo", turn = ""): Promise<void> {
    this.said = null;
    const outcome = await this.link.execute({ command, turn, name: this.name });
    if (outcome === "aborted") this.said = { text: "That did not run. Try again.", failed: true };
    this.note(outcome);
  }

  private note(outcome: Outcome): void {
    if (outcome !== "ok" && outcome !== "aborted") this.fault = outcome;
    this.announce();
  }

  /** Send whatever can be sent now. */
  private advance(): void {
    const idle = this.link.kernel?.status === "idle" && this.link.context.isReady;
    const [next] = this.outbox;
    if (this.link.usable && !this.fault) {
      if (this.watching && this.connection === "none" && idle) void this.load();
      if (next?.stage === "waiting" && this.turn?.name === next.name) {
        next.stage = "steering";
        this.link.send({ type: "steer", id: next.id, name: next.name, text: next.prompt });
      } else if (idle && !this.turn && ["waiting", "too late"].includes(next?.stage)) {
        void this.start(next);
      }
    }
    this.announce();
  }

  private async load(): Promise<void> {
    this.connection = "loading";
    const outcome = await this.link.execute({ watch: true, ...this.watch });
    if (outcome === "aborted" && this.connection === "loading") this.connection = "none";
    this.note(outcome);
  }

  private async start(message: Message): Promise<void> {
    message.stage = "sent";
    const outcome = await this.link.execute(message);
    if (this.outbox.includes(message)) {
      // A request that was queued behind a failing cell is aborted with it.
      if (outcome === "aborted") message.stage = "waiting";
      else this.takeBack(message);
    }
    this.note(outcome);
    this.advance();
  }
}
