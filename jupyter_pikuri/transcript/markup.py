"""Untrusted text as HTML that can neither run code nor load anything."""

from __future__ import annotations

import html
import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

from ..agent.outputs import is_active_html
from ..agent.text import without_escapes

PRE_STYLE = "margin:0;padding:6px 10px;overflow:auto;white-space:pre-wrap"
_LONGEST_HIGHLIGHTED = 50_000
_LONGEST_FORMULA = 5000
_SAFE_LINK = re.compile(r"(https?://|mailto:)", re.I)
_TABLE_TAGS = set(
    "table thead tbody tfoot tr th td caption div span p pre code b strong i em small sub sup "
    "br hr ul ol li dl dt dd h1 h2 h3 h4 h5 h6".split()
)
_MATH_TAGS = set(
    "math mrow mi mn mo ms mtext mspace msub msup msubsup mfrac msqrt mroot mover munder "
    "munderover mtable mtr mtd mstyle mpadded mphantom menclose".split()
)
_MATH_ATTRIBUTES = set(
    "display displaystyle mathvariant stretchy fence form accent linethickness columnalign "
    "movablelimits minsize maxsize lspace rspace width".split()
)
_TOKEN_CLASSES = {
    "Keyword": "k",
    "Operator.Word": "k",
    "Literal.String": "s",
    "Literal.Number": "n",
    "Comment": "c",
    "Name.Builtin": "b",
    "Name.Function": "f",
    "Name.Class": "f",
    "Name.Decorator": "f",
    "Generic.Inserted": "n",
    "Generic.Deleted": "s",
}


def escape(text: str) -> str:
    return html.escape(without_escapes(text))


def link_html(url: str) -> str:
    if not _SAFE_LINK.match(url):
        return escape(url)
    return f'<a href="{escape(url)}" target="_blank" rel="noopener noreferrer">{escape(url)}</a>'


@cache
def _token_class(kind: Any) -> str:
    name = ".".join(kind)
    return next((css for start, css in _TOKEN_CLASSES.items() if name.startswith(start)), "")


@lru_cache(maxsize=32)
def _lexer(language: str) -> Any:
    from pygments.lexers import LEXERS, get_lexer_by_name

    # Asked for a name that it lacks, Pygments would search every installed package.
    known = any(language in aliases for _, _, aliases, _, _ in LEXERS.values())
    return get_lexer_by_name(language, stripnl=False, ensurenl=False) if known else None


@lru_cache(maxsize=64)
def code_html(code: str, language: str) -> str:
    lexer = _lexer(language.lower()) if language and len(code) < _LONGEST_HIGHLIGHTED else None
    tokens = lexer.get_tokens(code) if lexer else [((), code)]
    body = "".join(
        f'<span class="pk-{css}">{escape(text)}</span>'
        if (css := _token_class(kind))
        else escape(text)
        for kind, text in tokens
    )
    return (
        f'<pre class="pk-code" style="{PRE_STYLE};background:rgba(128,128,128,0.08)">{body}</pre>'
    )


@lru_cache(maxsize=256)
def _math_html(tex: str, block: bool) -> str:
    import nh3
    from latex2mathml.converter import convert

    source = f'<code class="pk-tex">{escape(tex)}</code>'
    if len(tex) > _LONGEST_FORMULA:
        return source
    try:
        mathml = convert(tex, display="block" if block else "inline")
    except Exception:
        return source
    mathml = nh3.clean(mathml, tags=_MATH_TAGS, attributes={"*": _MATH_ATTRIBUTES})
    # An untrusted notebook loses MathML and the style sheet that swaps these two: it shows TeX.
    return f'<span class="pk-math"><span style="display:none">{mathml}</span>{source}</span>'


def table_html(untrusted: str) -> str | None:
    """An output's HTML reduced to text and tables, or None if it is more than that."""
    import nh3

    if is_active_html(untrusted):
        return None
    spans = {"colspan", "rowspan"}
    attributes = {"td": spans, "th": spans}
    return nh3.clean(without_escapes(untrusted), tags=_TABLE_TAGS, attributes=attributes)


def _fence(_: Any, tokens: Sequence[Token], at: int, *rest: Any) -> str:
    language = next(iter(tokens[at].info.split()), "")
    return code_html(tokens[at].content.removesuffix("\n"), language)


def _image(_: Any, tokens: Sequence[Token], at: int, *rest: Any) -> str:
    return f"[image: {escape(tokens[at].content or 'not loaded')}]"


def _link(renderer: Any, tokens: Sequence[Token], at: int, *rest: Any) -> str:
    tokens[at].attrs.update(target="_blank", rel="noopener noreferrer")
    return str(renderer.renderToken(tokens, at, *rest))


def _inline_math(_: Any, tokens: Sequence[Token], at: int, *rest: Any) -> str:
    return _math_html(tokens[at].content.strip(), tokens[at].markup in ("$$", "\\["))


def _block_math(_: Any, tokens: Sequence[Token], at: int, *rest: Any) -> str:
    return f"<p>{_math_html(tokens[at].content.strip(), True)}</p>"


def _bracket_math(state: Any, silent: bool) -> bool:
    r"""Many models write \(x\) and \[x\], whatever they are told."""
    opening = state.src[state.pos : state.pos + 2]
    if not (closing := {"\\(": "\\)", "\\[": "\\]"}.get(opening)):
        return False
    end = state.src.find(closing, state.pos, min(state.posMax, state.pos + _LONGEST_FORMULA))
    if end < 0:
        return False
    if not silent:
        token = state.push("math_inline", "math", 0)
        token.content, token.markup = state.src[state.pos + 2 : end], opening
    state.pos = end + 2
    return True


@cache
def _parser(with_maths: bool) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    parser.validateLink = lambda url: bool(_SAFE_LINK.match(url))  # type: ignore[method-assign]
    rules: dict[str, Any] = {
        "fence": _fence,
        "code_block": _fence,
        "image": _image,
        "link_open": _link,
    }
    if with_maths:
        from mdit_py_plugins.dollarmath import dollarmath_plugin

        # These options keep "$5 to $10" as text.
        strict = {"allow_space": False, "allow_digits": False, "allow_labels": False}
        parser.use(dollarmath_plugin, double_inline=True, **strict)
        parser.inline.ruler.before("escape", "bracket_math", _bracket_math)
        rules |= dict.fromkeys(("math_inline", "math_inline_double"), _inline_math)
        rules["math_block"] = _block_math
    for name, rule in rules.items():
        parser.add_render_rule(name, rule)
    return parser


def markdown_html(text: str) -> str:
    return str(_parser("$" in text or "\\" in text).render(without_escapes(text)))
