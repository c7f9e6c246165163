// Shows the HTML blocks that the kernel renders. The cell widget and the sidebar both use this.

/** The blocks that a series of frames adds up to. */
export class Blocks {
  /** @type {Map<number, string>} */
  html = new Map();
  #number = NaN;

  /** False if a frame was missed: then only a whole one will do. */
  apply(frame) {
    if (!frame.whole && frame.number !== this.#number + 1) return false;
    const html = frame.whole ? new Map() : this.html;
    for (const [id, head, tail, text] of frame.splices) {
      const old = html.get(id) ?? "";
      html.set(id, old.slice(0, head) + text + old.slice(old.length - tail));
    }
    this.html = frame.order ? new Map(frame.order.map((id) => [id, html.get(id)])) : html;
    this.#number = frame.number;
    return true;
  }

  draw(container) {
    const nodes = new Map([...container.children].map((node) => [node.blockId, node]));
    for (const [id, node] of nodes) if (!this.html.has(id)) node.remove();
    [...this.html].forEach(([id, html], at) => {
      const node = nodes.get(id) ?? Object.assign(document.createElement("div"), { blockId: id });
      if (container.children[at] !== node) container.insertBefore(node, container.children[at]);
      if (node.shownHtml !== html) fill(node, html);
    });
  }
}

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

/** Pass what the person does with the questions in `container` to `send`. */
export function listen(container, send) {
  function answer(control) {
    const box = control.closest("[data-question]");
    const words = box.querySelector("input")?.value ?? "";
    const question = Number(box.dataset.question);
    send({ type: "answer", question, option: control.dataset.value, words });
    for (const each of box.querySelectorAll("button, input, textarea")) each.disabled = true;
  }
  container.addEventListener("click", ({ target, detail }) => {
    // The second half of a double click could land on the next question.
    if (target.dataset.action === "answer" && detail < 2) answer(target);
    const details = target.closest("summary")?.parentElement;
    if (details && !target.closest("button")) details.parentElement.chosenOpen = !details.open;
  });
  container.addEventListener("keydown", ({ key, target, isComposing }) => {
    if (key === "Enter" && target.matches("input") && !isComposing) answer(target);
  });
  container.addEventListener("input", ({ target }) => {
    const question = Number(target.closest("[data-question]")?.dataset.question);
    if (target.matches("textarea")) send({ type: "amend", question, code: target.value });
  });
}
