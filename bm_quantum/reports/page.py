"""The parts of a page that needs no other file. Every piece of text is escaped here."""

import base64
import io
import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bm_quantum.storage import PathLike, atomic_write

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem } h2 { margin-top: 2.2rem; font-size: 1.15rem }
figure { margin: 1.5rem 0 } img { max-width: 100% } figcaption { color: #444; font-size: 0.9rem }
.table { overflow-x: auto }
table { border-collapse: collapse; font-size: 0.85rem; font-variant-numeric: tabular-nums; border-block: 2px solid }
th { border-bottom: 1px solid; vertical-align: bottom } th, td { padding: 0.2rem 0.6rem; text-align: left }
td { vertical-align: top }
tbody tr:nth-child(even) { background: #f5f5f5 } pre { background: #f5f5f5; padding: 1rem; overflow-x: auto }
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def element(tag: str, text: object) -> str:
    return f"<{tag}>{escape(str(text))}</{tag}>"


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    head = "".join(element("th", cell) for cell in header)
    body = "".join(f"<tr>{''.join(element('td', cell) for cell in row)}</tr>" for row in rows)
    return f'<div class="table"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'


def panels(count: int, **options: Any) -> tuple[Figure, list[Axes]]:
    """A figure with up to three panels to a row."""
    columns = 2 if count == 4 else min(3, count)
    rows = math.ceil(count / columns)
    figure = Figure((max(5.5, 3.7 * columns + 0.8 * (columns == 2)), 3.1 * rows + 0.3), **options)
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def add_legend(figure: Figure, entries: Mapping[str, Any], columns: int) -> None:
    """Under the panels, in room that is added for it."""
    figure.set_figheight(figure.get_figheight() + 0.22 * math.ceil(len(entries) / columns))
    style: dict[str, Any] = {"frameon": False, "fontsize": 8.5, "handlelength": 4}
    box = figure.legend(list(entries.values()), list(entries), loc="outside lower center", ncols=columns, **style)
    for text in box.get_texts():
        text.set_parse_math(False)


def save_figure(figure: Figure, stem: Path) -> None:
    """As a PDF and an SVG, for a paper."""
    stem.parent.mkdir(exist_ok=True)
    for kind in ("pdf", "svg"):
        with atomic_write(stem.with_suffix(f".{kind}")) as file:
            file.write(_rendered(figure, kind))


def _rendered(figure: Figure, kind: str) -> bytes:
    """Text stays text, so that a browser finds a font for any script, and fonts are of a kind that journals take."""
    with matplotlib.rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        metadata = dict.fromkeys(("Date" if kind == "svg" else "CreationDate", "Creator"))
        figure.savefig(content := io.BytesIO(), format=kind, dpi=200, metadata=metadata)
    return content.getvalue()


def picture(figure: Figure, caption: str) -> str:
    source = f"data:image/svg+xml;base64,{base64.b64encode(_rendered(figure, 'svg')).decode()}"
    return f'<figure><img src="{source}" alt="{escape(caption)}">{element("figcaption", caption)}</figure>'


def write_page(path: PathLike, title: str, parts: Iterable[str]) -> None:
    head = (
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<meta name="viewport" content="width=device-width">{element("title", title)}<style>{_STYLE}</style>'
    )
    body = "\n".join([element("h1", title), *parts])
    with atomic_write(path) as file:
        file.write(f'<!doctype html>\n<html lang="en"><head>{head}</head><body>\n{body}\n</body></html>\n'.encode())
