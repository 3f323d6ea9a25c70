"""`il.save`: any figure or table, in the format that a file's ending names."""

from pathlib import Path
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from ..core.arguments import check_choice, check_count
from ..core.files import PathLike, atomic, check_writable, write_text
from ..data.tables.writing import TABLE_KINDS, write_table
from .report import figure_page

FIGURE_KINDS = (".pdf", ".svg", ".png", ".html")
_PNG_SCALE = 3  # 300 dpi where the default width fills a page's 7 inches


def save(shown: Any, path: PathLike, *, width: int | None = None, height: int | None = None) -> None:
    """Save a figure as .pdf, .svg, .png or .html, or a table as .tex, .xlsx or whatever `write_table` writes.

    PDF, SVG and PNG are drawn on this machine by Chrome or Chromium, which must be installed.

    Args:
        shown: A Plotly figure, a DataFrame, a Dataset, or a result, which gives its `plot()` or its `table`.
        path: The file. Its ending gives the format.
        width: That of a figure, in pixels. By default its own, or 700. Narrower prints larger type.
        height: Likewise, by default its own, or 480.

    Example:
        >>> il.save(study, "heads.pdf"); il.save(study, "scores.tex"); il.save(il.plots.by_k(study), "k.svg")
    """
    kind = Path(path).suffix.lower()
    check_choice(f"The ending of {path}", kind, [*FIGURE_KINDS, *TABLE_KINDS])
    check_writable(path)
    is_result = isinstance(getattr(shown, "table", None), pd.DataFrame)
    if kind in TABLE_KINDS:
        write_table(shown.table if is_result else shown, path)
        return
    figure = shown.plot() if is_result else shown
    if not isinstance(figure, go.Figure | go.FigureWidget):
        raise ValueError(
            f"A {type(shown).__name__} is no figure. Pass a plot, or save a table as .tex or .xlsx."
        )
    for name, size in {"width": width, "height": height}.items():
        if size is not None:
            check_count(name, size, 10)
            figure = go.Figure(figure).update_layout({name: size})
    if kind == ".html":
        write_text(path, figure_page(figure))
        return
    picture = _draw(figure, kind.removeprefix("."))
    with atomic(path) as scratch:
        scratch.write_bytes(picture)


def _draw(figure: go.Figure, kind: str) -> bytes:
    import kaleido
    from kaleido.errors import ChromeNotFoundError

    options = {
        "format": kind,
        "width": figure.layout.width or 700,
        "height": figure.layout.height or 480,
        "scale": _PNG_SCALE if kind == "png" else 1,
    }
    try:
        # Kaleido would fetch MathJax from a CDN.
        return kaleido.calc_fig_sync(figure.to_dict(), opts=options, kopts={"mathjax": False})
    except ChromeNotFoundError as error:
        raise OSError(
            f"Drawing a {kind.upper()} needs Chrome or Chromium. Install one, run `plotly_get_chrome`, or "
            "name its program in BROWSER_PATH. An .html file needs none."
        ) from error
