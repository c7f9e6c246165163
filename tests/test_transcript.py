"""The saved and the streamed form of a turn."""

import json
from html.parser import HTMLParser

import nbformat
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbconvert import HTMLExporter, MarkdownExporter
from support.provider import DROP, Fail, Say, cell

from jupyter_pikuri import Agent, ToolResult
from jupyter_pikuri.agent.outputs import stream
from jupyter_pikuri.testing import Scripted, ScriptedModel
from jupyter_pikuri.transcript.blocks import Transcript
from jupyter_pikuri.transcript.html import Renderer
from jupyter_pikuri.transcript.markup import markdown_html
from jupyter_pikuri.transcript.patches import Patcher, splice

HOSTILE = st.lists(
    st.sampled_from(
        [
            *(
                "<script>x</script>",
                '<img src="//e" onerror=x>',
                "</pre></details>",
                '" onclick="x',
            ),
            *(
                "![a](http://e/i)",
                "[a](javascript:x)",
                "[a](http://e)",
                "<http://e>",
                "$",
                "$$",
                "\\(",
                "\\)",
            ),
            *(
                "\\href{javascript:x}{a}",
                "\\text{<iframe>}",
                "\\style{background:url(e)}{a}",
                "`",
                "```",
            ),
            *(
                "\n",
                "\n\n",
                " ",
                "|a|\n|-|\n",
                "<style>",
                "<a href=x>",
                "<math><mtext><table>",
                "\x1b[",
            ),
            *(
                "<button data-action=answer>",
                "<svg onload=x>",
                "\ud800",
                "<p style='background:url(e)'>",
            ),
        ]
    ),
    max_size=8,
).map("".join)


class Audit(HTMLParser):
    def handle_starttag(self, tag, attributes):
        assert tag not in ("script", "iframe", "style", "svg", "button", "input", "link", "object")
        for name, value in attributes:
            assert not name.startswith(("on", "data-"))
            assert name != "style" or "url(" not in value
            assert name != "src" or value.startswith("data:image/")
            assert name != "href" or (tag == "a" and value.startswith("http://"))


@given(
    HOSTILE,
    st.sampled_from(["text/html", "text/markdown", "image/png", "image/svg+xml", "text/latex"]),
)
def test_no_text_becomes_markup(text, mime):
    def show(words: str):
        shown = {"output_type": "display_data", "data": {mime: text, "text/plain": text}}
        return ToolResult(text, outputs=[stream(text), shown])

    transcript = Transcript()
    model = ScriptedModel(
        [Scripted(text, [("show", {"words": text}), (text, {})], text), OSError(text)]
    )
    model.name = text
    Agent(model, configure=lambda c: (c.add_tool(show), c.add_listener(transcript))).run_loop("Go")
    page = "".join(Renderer(transcript).blocks().values())
    Audit().feed(page)
    assert page.encode().count(b"<details") == page.count("</details>")


@pytest.mark.parametrize(
    ("text", "formulas"),
    [("$x^2$", 1), ("$$\nx^2\n$$", 1), ("\\(x\\) and \\[y\\]", 2), ("$5 to $10", 0), ("`$x$`", 0)],
)
def test_what_counts_as_maths(text, formulas):
    assert markdown_html(text).count("<math") == formulas


def test_code_is_highlighted_and_links_open_elsewhere():
    page = markdown_html("```python\nif x: pass\n```\n[a](https://example.org)")
    assert '<span class="pk-k">if</span>' in page and 'rel="noopener noreferrer"' in page


@given(st.text("ab🐧é", max_size=12), st.text("ab🐧é", max_size=12))
def test_a_splice_rebuilds_the_text_in_utf16(old, new):
    head, tail, middle = splice(old, new)
    units = old.encode("utf-16-le")
    rebuilt = units[: 2 * head] + middle.encode("utf-16-le") + units[len(units) - 2 * tail :]
    assert rebuilt.decode("utf-16-le") == new


def test_bytes_to_the_browser_grow_with_the_answer():
    patcher, text, sent = Patcher(), "", 0
    for number in range(200):
        text += f"word{number} " * 10
        sent += len(json.dumps(patcher.frame({0: markdown_html(text)})))
    assert sent < 2.5 * len(text)


def test_hidden_characters_show_in_code_to_approve(kernel, provider):
    provider.will(cell("x = 1  # \u202e evil\rprint(2)"), "Done")
    assert "⟨U+202E⟩ evil⟨U+000D⟩print" in kernel.do("%%agent\nGo").text


def test_a_dropped_reply_is_not_shown_twice(kernel, provider):
    provider.will(Say(["First try", DROP]), "Second try")
    text = kernel.do("%%agent\nGo").text
    assert "Retry 1 of 4" in text and "Second try" in text and "First try" not in text


def execute(sources, environment, folder):
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, sources)])
    NotebookClient(notebook, kernel_name="ipykernel7").execute(env=environment, cwd=str(folder))
    return notebook


def test_under_nbclient_and_through_nbconvert(environment, provider, tmp_path):
    provider.will(cell("print('a\\n\\n![x](http://e)')"), "It is **42**", "0", "1", "2")
    loop = (
        "texts = []\nfor n in range(3):\n"
        "    get_ipython().run_cell_magic('agent', '--out r', f'Say {n}')\n    texts.append(r.text)"
    )
    sources = [
        "%load_ext jupyter_pikuri",
        "%%agent --approve all --out r\nGo",
        "assert '42' in r.text",
    ]
    notebook = execute([*sources, loop, "assert texts == list('012')"], environment, tmp_path)
    nbformat.validate(notebook)
    assert "widgets" not in notebook.metadata and len(notebook.cells[3].outputs) == 3
    assert "<strong>42</strong>" in HTMLExporter().from_notebook_node(notebook)[0]
    lines = MarkdownExporter().from_notebook_node(notebook)[0].splitlines()
    assert all(line.startswith("<div") for line in lines if "![x]" in line or "42</" in line)


def test_a_refused_key_fails_an_nbclient_run(environment, provider, tmp_path):
    provider.will(Fail(401))
    with pytest.raises(CellExecutionError, match="Set OPENAI_API_KEY"):
        execute(["%load_ext jupyter_pikuri", "%%agent\nGo"], environment, tmp_path)
