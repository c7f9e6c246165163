// Shows the HTML blocks that the kernel renders, and sends clicks back.

/** Replace a block's HTML, keeping what the person opened, closed or scrolled to. */
function fill(node, html) {
  const scrolled = [...node.querySelectorAll("pre.pk-output")].map((pre) =>
    pre.scrollTop + pre.clientHeight < pre.scrollHeight - 4 ? pre.scrollTop : null,
  );
  node.innerHTML = html;
  node.shownHtml = html;
  const details = node.querySelector("details");
  if (details && node.chosenOpen !== undefined) details.open = node.chosenOpen;
  node.querySelectorAll("pre.pk-output").forEach((pre, at) => {
    pre.scrollTop = scrolled[at] ?? pre.scrollHeight;
  });
}

function draw(container, blocks, order) {
  const nodes = new Map([...container.children].map((node) => [node.blockId, node]));
  for (const [id, node] of nodes) if (!blocks.has(id)) node.remove();
  order.forEach((id, at) => {
    const node = nodes.get(id) ?? Object.assign(document.createElement("div"), { blockId: id });
    if (container.children[at] !== node) container.insertBefore(node, container.children[at]);
    if (node.shownHtml !== blocks.get(id)) fill(node, blocks.get(id));
  });
}

function answer(model, control) {
  const question = control.closest("[data-question]");
  const words = question.querySelector("input")?.value ?? "";
  const { question: id } = question.dataset;
  model.send({ type: "answer", question: Number(id), option: control.dataset.value, words });
  for (const each of question.querySelectorAll("button, input")) each.disabled = true;
}

function stop(model) {
  // The real interrupt where the frontend offers it: ipykernel 6 hears nothing else mid-code.
  const kernel = model.widget_manager?.kernel;
  if (kernel?.interrupt) kernel.interrupt();
  else model.send({ type: "stop" });
}

export default () => {
  let blocks = new Map();
  let order = [];
  let number = null;
  const views = new Set();

  function apply(model) {
    const frame = model.get("frame");
    if (!frame.whole && frame.number !== number + 1) return model.send({ type: "hello" });
    const before = frame.whole ? new Map() : blocks;
    for (const [id, head, tail, text] of frame.splices) {
      const old = before.get(id) ?? "";
      before.set(id, old.slice(0, head) + text + old.slice(old.length - tail));
    }
    order = frame.order ?? order;
    blocks = new Map(order.map((id) => [id, before.get(id)]));
    number = frame.number;
    for (const view of views) draw(view, blocks, order);
  }

  return {
    // Not in `render`, which JupyterLab puts off while the cell is out of sight.
    initialize({ model }) {
      model.on("change:frame", () => apply(model));
      if (model.get("frame").whole) apply(model);
      model.send({ type: "hello" });
    },

    render({ model, el }) {
      const view = document.createElement("div");
      const stopButton = Object.assign(document.createElement("button"), {
        type: "button",
        className: "pk-stop",
        textContent: "Stop",
        onclick: () => stop(model),
      });
      el.classList.add(...model.get("root_classes").split(" "), "pk-live");
      el.append(view, stopButton);
      view.addEventListener("click", ({ target, detail }) => {
        // The second half of a double click could land on the next question.
        if (target.dataset.action === "answer" && detail < 2) answer(model, target);
        const details = target.closest("summary")?.parentElement;
        if (details) details.parentElement.chosenOpen = !details.open;
      });
      view.addEventListener("keydown", (event) => {
        if (event.key === "Enter" && event.target.matches("input") && !event.isComposing) {
          answer(model, event.target);
        }
      });
      // Keeps JupyterLab's shortcuts away from keys that are meant for these controls.
      el.dataset.lmSuppressShortcuts = "true";
      views.add(view);
      draw(view, blocks, order);
      return () => views.delete(view);
    },
  };
};
