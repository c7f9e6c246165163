// A running turn in its cell.

import { Blocks, listen } from "./blocks.js";

function create(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

function stop(model) {
  // The real interrupt where the frontend offers it: ipykernel 6 hears nothing else mid-code.
  const kernel = model.widget_manager?.kernel;
  if (kernel?.interrupt) kernel.interrupt();
  else model.send({ type: "stop" });
}

function controls(model) {
  // The widget goes when the turn ends, so a half-typed message waits for the next one.
  const input = create("input", {
    type: "text",
    placeholder: "Steer the agent…",
    ariaLabel: "Steer the agent",
    value: globalThis.pikuriDraft ?? "",
    oninput: () => (globalThis.pikuriDraft = input.value),
    onkeydown({ key, isComposing }) {
      if (key !== "Enter" || isComposing || !input.value.trim()) return;
      model.send({ type: "steer", text: input.value });
      sent.textContent = `Sending: ${input.value}`;
      input.value = globalThis.pikuriDraft = "";
    },
  });
  const sent = create("div", { className: "pk-queued" });
  model.on("msg:custom", () => (sent.textContent = ""));
  const row = create("div", { className: "pk-choices pk-controls" });
  row.append(input, create("button", { textContent: "Stop", onclick: () => stop(model) }));
  return [sent, row];
}

export default () => {
  const blocks = new Blocks();
  const views = new Set();

  function apply(model) {
    if (!blocks.apply(model.get("frame"))) model.send({ type: "hello" });
    for (const view of views) blocks.draw(view);
  }

  return {
    // Not in `render`, which JupyterLab puts off while the cell is out of sight.
    initialize({ model }) {
      model.on("change:frame", () => apply(model));
      blocks.apply(model.get("frame"));
      model.send({ type: "hello" });
    },

    render({ model, el }) {
      const view = create("div");
      el.classList.add(...model.get("root_classes").split(" "), "pk-live");
      // Keeps JupyterLab's shortcuts away from keys that are meant for these controls.
      el.dataset.lmSuppressShortcuts = "true";
      el.append(view, ...controls(model));
      listen(view, (message) => model.send(message));
      views.add(view);
      blocks.draw(view);
      return () => views.delete(view);
    },
  };
};
