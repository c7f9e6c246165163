"""Whatever a turn does, replay gives it again and undo takes it back."""

import copy
import json

import nbformat
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import provider as model

from jupyter_pikuri.notebook import undo
from jupyter_pikuri.notebook.protocol import Cell, CellMissing, Conflict
from jupyter_pikuri.runner.document import Document

WORDS = st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1, max_size=12).filter(
    str.strip
)
NAMES = st.sampled_from("abc")
CALLS = st.one_of(
    st.builds(lambda a, b: model.cell(f"{a} = {b} + [len({a})]"), NAMES, NAMES),
    st.builds(lambda a, text: model.cell(f"{a} = [{text!r}]\n{a}"), NAMES, WORDS),
    st.builds(lambda a: model.cell(f"{a}.append(0)\n1 / 0"), NAMES),
    st.builds(lambda a: model.python(f"print({a})"), NAMES),
    st.builds(lambda a: model.call("inspect", name=a), NAMES),
    st.builds(lambda text: model.call("no_such_tool", text=text), WORDS),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(WORDS, st.lists(st.lists(CALLS, min_size=1, max_size=3), max_size=3), WORDS)
def test_record_then_replay_is_the_identity(kernel, provider, project, prompt, batches, answer):
    source = f"%%agent --out r\n{prompt}"
    notebook = project.write(source)
    notebook.with_suffix(".pikuri.json").unlink(missing_ok=True)
    provider.clear()
    provider.will(*(model.together(*batch) for batch in batches), answer)
    endings = []
    for mode in ("live", "replay"):
        kernel.do(
            f"%reload_ext jupyter_pikuri\n%config Pikuri.notebook = {str(notebook)!r}\n%config Pikuri.replay = {mode!r}\na, b, c = [1], [2], []"
        )
        ran = kernel.do(source)
        endings.append(
            kernel.value("[a, b, c, r.text, [(s.name, s.arguments, s.status) for s in r.steps]]")
        )
    assert endings[0] == endings[1] and ", current." in ran.text
    assert len(provider.requests) == len(batches) + 1


class Served:
    """The notebook protocol on the document of `pikuri run`."""

    def __init__(self, notebook):
        self.document, self.asked = Document(notebook, None), 0

    def ask(self, method, **params):
        self.asked += 1
        reply = json.loads(
            json.dumps(
                self.document.serve(
                    {"id": self.asked, "method": method, "params": copy.deepcopy(params)}
                )
            )
        )
        if "conflict" in reply or "missing" in reply:
            raise Conflict(reply["conflict"]) if "conflict" in reply else CellMissing()
        return reply.get("result")

    def cells(self):
        return [Cell(*row) for row in self.ask("cells")]

    def insert(self, cell, after):
        self.ask("insert", cell=cell, after=after)

    def replace(self, id, expected, source):
        self.ask("replace", id=id, expected=expected, source=source)

    def delete(self, id, expected):
        self.ask("delete", id=id, expected=expected)

    def show(self, id, update, wait):
        self.ask("show", id=id, **vars(update))


@pytest.mark.parametrize("length", [1, 5])
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["insert", "edit", "delete"]), st.integers(0, 9), st.sampled_from("xy")
        ),
        max_size=8,
    )
)
def test_undo_restores_the_notebook(length, actions):
    shown = [nbformat.v4.new_output("stream", text="1")]
    cells = [
        nbformat.v4.new_code_cell(
            "x", id=f"c{n}", outputs=shown, execution_count=n + 1, metadata={"n": n}
        )
        for n in range(length)
    ]
    notebook = nbformat.v4.new_notebook(cells=cells)
    before, served, changes = copy.deepcopy(notebook), Served(notebook), []
    for number, (action, position, source) in enumerate(actions):
        ids = [cell.id for cell in served.cells()]
        at = position % len(ids) if ids else 0
        old = served.ask("read", id=ids[at]) if ids else None
        if action == "insert" or not old:
            served.insert(nbformat.v4.new_code_cell(source, id=f"n{number}"), ids[at : at + 1])
            changes.append(undo.inserted(f"n{number}", source))
        elif action == "edit":
            served.replace(old["id"], old["source"], source)
            served.show(old["id"], undo.OutputUpdate(0, [], 99), wait=True)
            changes.append(undo.edited(old, source))
        else:
            served.delete(old["id"], old["source"])
            changes.append(undo.deleted(old, ids[:at][::-1] or None))
    undo.undo(served, changes)
    assert notebook == before
