"""One self-contained page: a verdict, then sections of text, figures and tables."""

import base64
import io
import os
import warnings
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import NamedTuple

import pandas as pd
from jinja2 import Template
from matplotlib.figure import Figure

from hbprior.store.replacing import replacing
from hbprior.summaries.summary import heading, shown

_MOST_ROWS = 40
_LONGEST_OPEN_LIST = 1000  # a browser lays out a longer one only when it is opened
_DPI = 160


class Section(NamedTuple):
    """Figures are keyed by their description, and tables by their caption.

    Of `tables` the first rows are shown. `lists` are whole, in a box that scrolls.
    """

    title: str
    text: str
    figures: Mapping[str, Figure] = {}
    tables: Mapping[str, pd.DataFrame] = {}
    lists: Mapping[str, pd.DataFrame] = {}


def write_page(
    path: str | os.PathLike[str], title: str, verdict: Sequence[str], sections: Sequence[Section]
) -> None:
    source = files("hbprior.report").joinpath("page.html").read_text("utf-8")
    page = Template(source, autoescape=True, trim_blocks=True).render(
        title=title,
        verdict=verdict,
        sections=sections,
        most_rows=_MOST_ROWS,
        longest_open_list=_LONGEST_OPEN_LIST,
        png=_png,
        shown=shown,
        heading=heading,
        is_number=pd.api.types.is_numeric_dtype,
    )
    with replacing(path) as scratch:
        scratch.write_text(page, "utf-8")


def _png(figure: Figure) -> str:
    picture = io.BytesIO()
    with warnings.catch_warnings():
        # The bundled font lacks some scripts. The tables beside the figures show those names.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(picture, format="png", dpi=_DPI)
    return base64.b64encode(picture.getvalue()).decode()
