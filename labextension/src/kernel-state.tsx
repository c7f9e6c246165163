import { Button } from "@jupyterlab/ui-components";
import React from "react";

import type { Chat } from "./chat";
import { VERSION } from "./messages";

export const NOT_INSTALLED =
  "jupyter_pikuri is not installed in this kernel's environment. Install it there.";

export interface Obstacle {
  text: string;
  remedy?: [label: string, act: () => void];
}

/** What keeps this notebook from the agent, if anything does. */
export function obstacleOf(chat: Chat, run: (command: string) => void): Obstacle | null {
  const { link, fault } = chat;
  const session = link.context.sessionContext;
  const select: Obstacle["remedy"] = ["Select a kernel", () => run("notebook:change-kernel")];
  const restart: Obstacle["remedy"] = ["Restart the kernel", () => run("notebook:restart-kernel")];
  if (!link.kernel) {
    const starting = !session.isReady && session.kernelDisplayStatus === "initializing";
    return starting
      ? { text: "The kernel is starting…" }
      : { text: "This notebook has no kernel.", remedy: select };
  }
  if (link.kernel.status === "dead") return { text: "The kernel has died.", remedy: restart };
  if (link.language && link.language !== "python") {
    return {
      text: `The agent needs a Python kernel, and this one runs ${link.language}.`,
      remedy: select,
    };
  }
  if (fault === "missing") {
    return { text: NOT_INSTALLED, remedy: ["Check again", () => chat.retry()] };
  }
  if (fault && "version" in fault) {
    const versions = `This kernel has jupyter_pikuri ${fault.version}, and JupyterLab has ${VERSION}.`;
    return { text: `${versions} Install the same version in both.`, remedy: restart };
  }
  if (fault) {
    const text = `The kernel could not run the agent. ${fault.error}`;
    return { text, remedy: ["Check again", () => chat.retry()] };
  }
  return null;
}

export function Placeholder({ text, remedy }: Obstacle): React.ReactElement {
  return (
    <div className="pk-placeholder" role="status">
      <p>{text}</p>
      {remedy && (
        <Button className="jp-mod-styled jp-mod-accept" onClick={remedy[1]}>
          {remedy[0]}
        </Button>
      )}
    </div>
  );
}
