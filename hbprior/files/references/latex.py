"""The plain text of a BibTeX field. Whatever markup is lost, every word and sign stays."""

import re
from functools import cache
from typing import Any

# Exports leave these as they are, though they mean something else to LaTeX.
_ESCAPE_OR_BARE_SIGN = re.compile(r"\\.|([%&#])|(?<![^\s(])(~)", re.DOTALL)
_DOLLAR = re.compile(r"(?<!\\)\$")
_SWITCHES = {"bf", "em", "it", "rm", "sc", "sf", "sl", "tt", "relax", "protect"}


def plain_text(latex: str) -> str:
    if "\\" not in latex:
        return re.sub("[{}]", "", latex).replace("--", "-")
    if len(_DOLLAR.findall(latex)) % 2:  # a price, and no formula
        latex = _DOLLAR.sub(r"\\$", latex)
    latex = latex.replace(r"\\%", r"\%")  # escaped by two programs in turn
    converter, grammar = _converter()
    return converter.latex_to_text(_ESCAPE_OR_BARE_SIGN.sub(_escaped, latex), latex_context=grammar)


def _escaped(match: re.Match[str]) -> str:
    sign, tilde = match.groups()
    return rf"\{sign}" if sign else r"{\textasciitilde}" if tilde else match[0]


@cache
def _converter() -> tuple[Any, Any]:
    """pylatexenc drops the macros that it does not know, some of them with their arguments."""
    from pylatexenc import latex2text, latexencode, latexwalker
    from pylatexenc.latex2text import MacroTextSpec
    from pylatexenc.macrospec import MacroSpec

    grammar, texts = (module.get_default_latex_context_db() for module in (latexwalker, latex2text))
    arguments = {"href": "{{", "enquote": "{", "mkbibquote": "{"}
    grammar.add_context_category(
        "exports", [MacroSpec(*spec) for spec in arguments.items()], prepend=True
    )
    signs = {
        macro[1]: chr(code)
        for code, latex in reversed(latexencode.get_builtin_uni2latex_dict().items())
        if (macro := re.fullmatch(r"\\(text[A-Za-z]+)", latex))
    }
    signs |= {"textless": "<", "textgreater": ">", "textasciitilde": "~", "textbar": "|"}
    signs |= {"href": "%(2)s (%(1)s)", "enquote": "“%s”", "mkbibquote": "“%s”"}
    texts.add_context_category(
        "exports", [MacroTextSpec(*spec) for spec in signs.items()], prepend=True
    )
    texts.set_unknown_macro_spec(MacroTextSpec("", _unknown_macro))
    return latex2text.LatexNodes2Text(texts), grammar


def _unknown_macro(node: Any, l2tobj: Any) -> str:
    r"""Markup such as \texttt{BERT} gives its argument, and a word such as \LaTeX its name."""
    if arguments := [*filter(None, node.nodeargd.argnlist if node.nodeargd else ())]:
        return l2tobj.nodelist_to_text(arguments)
    is_markup = node.parsing_state.s.startswith("{", node.pos + node.len)
    if is_markup or node.macroname in _SWITCHES or not node.macroname.isalpha():
        return ""
    return node.macroname + node.macro_post_space
