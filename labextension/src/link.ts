import { PageConfig } from "@jupyterlab/coreutils";
import type { DocumentRegistry } from "@jupyterlab/docregistry";
import type { INotebookModel } from "@jupyterlab/notebook";
import { type Kernel, KernelMessage } from "@jupyterlab/services";
import { UUID } from "@lumino/coreutils";
import { Signal } from "@lumino/signaling";

import { type Incoming, VERSION } from "./messages";

export type Context = DocumentRegistry.IContext<INotebookModel>;
/** Why an execute request did nothing, or "ok". */
export type Outcome = "ok" | "aborted" | "missing" | { version: string } | { error: string };

const KEY = "jupyter_pikuri";
const SERVE = `__import__("${KEY}")._serve_frontend(get_ipython())`;
const FIRST_CELLS = 20;

/** The same after a reload of this tab, and different in every other. */
function tabId(): string {
  const id = sessionStorage.getItem(`${KEY}:tab`) ?? UUID.uuid4();
  sessionStorage.setItem(`${KEY}:tab`, id);
  return id;
}

/** One notebook's line to its kernel. */
export class Link {
  readonly received = new Signal<this, Incoming>(this);
  /** The kernel is another one, or was restarted, or died. */
  readonly reset = new Signal<this, void>(this);

  constructor(readonly context: Context) {
    const session = context.sessionContext;
    session.iopubMessage.connect((_, message) => this.hear(message), this);
    session.kernelChanged.connect(() => this.reset.emit(), this);
    session.statusChanged.connect((_, status) => {
      if (["restarting", "autorestarting", "dead"].includes(status)) this.reset.emit();
    }, this);
  }

  get kernel(): Kernel.IKernelConnection | null {
    return this.context.sessionContext.session?.kernel ?? null;
  }

  /** Undefined until it is known. Not from `kernel.info`, which hangs while a cell runs. */
  get language(): string | undefined {
    const specs = this.context.sessionContext.specsManager.specs?.kernelspecs;
    return specs?.[this.kernel?.name ?? ""]?.language.toLowerCase();
  }

  get usable(): boolean {
    const status = this.kernel?.status ?? "dead";
    return this.language === "python" && status !== "dead" && !status.endsWith("restarting");
  }

  get hello() {
    const { model, localPath } = this.context;
    const count = Math.min(model.cells.length, FIRST_CELLS);
    return {
      version: VERSION,
      client: this.kernel?.clientId ?? "",
      tab: tabId(),
      root: PageConfig.getOption("serverRoot"),
      path: localPath,
      notebook: (model.getMetadata("pikuri")?.id as string | undefined) ?? null,
      cellIds: Array.from({ length: count }, (_, at) => model.cells.get(at).id),
    };
  }

  private hear(message: KernelMessage.IMessage): void {
    if (!KernelMessage.isCommMsgMsg(message) || message.content.comm_id !== KEY) return;
    const { to, ...data } = message.content.data;
    if (to === null || to === this.kernel?.clientId) this.received.emit(data as Incoming);
  }

  /** The kernel hears this at once, even while a cell runs. */
  send(message: { type: string; [field: string]: unknown }): void {
    const kernel = this.kernel;
    if (!kernel || !this.usable) return;
    const data = { ...message, client: kernel.clientId };
    const shellMessage = KernelMessage.createMessage<KernelMessage.ICommMsgMsg<"shell">>({
      msgType: "comm_msg",
      channel: "shell",
      session: kernel.clientId,
      content: { comm_id: KEY, data },
    });
    kernel.sendShellMessage(shellMessage, false).dispose();
  }

  /** Loads the package if need be, and waits its turn behind running cells. */
  async execute(request: object = {}): Promise<Outcome> {
    if (!this.kernel || !this.usable) return "aborted";
    const content = {
      code: SERVE,
      silent: true,
      store_history: false,
      allow_stdin: false,
      stop_on_error: false,
      user_expressions: { version: `__import__("${KEY}").__version__` },
    };
    const metadata = { [KEY]: { ...request, hello: this.hello } };
    const future = this.kernel.requestExecute(content, true, metadata);
    const reply = await future.done.then(
      (message) => message.content,
      () => null,
    );
    if (reply?.status === "error") {
      const missing = reply.ename === "ModuleNotFoundError" && reply.evalue.includes(KEY);
      return missing ? "missing" : { error: `${reply.ename}: ${reply.evalue}` };
    }
    if (reply?.status !== "ok") return "aborted";
    const shown = reply.user_expressions.version as { data?: { "text/plain": string } };
    const version = shown.data?.["text/plain"].slice(1, -1) ?? VERSION;
    return version === VERSION ? "ok" : { version };
  }
}
