"""Render figures as one HTML file. All text is escaped."""

import base64
import io
from collections.abc import Sequence
from html import escape
from pathlib import Path

from PIL import Image

from rnnlab.reporting.chart import render_chart
from rnnlab.reporting.figures import Chart, Figure, Gallery, Heatmap, Table
from rnnlab.reporting.heatmap import render_heatmap
from rnnlab.utils.filesystem import write_text_atomically
from rnnlab.utils.formatting import format_value

_CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
# A figure beyond these sizes spans the page's width.
_MAX_NARROW_ROW_LENGTH = 70
_MAX_NARROW_HEATMAP_COLUMNS = 20


def write_page(
    path: Path,
    title: str,
    subtitle: str,
    figures: Sequence[Figure],
    config_yaml: str = "",
    warnings: Sequence[str] = (),
) -> None:
    """Write a page with `warnings` above `figures`, and `config_yaml` below them. Empty tables are skipped."""
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    sections = "\n".join(_render_section(figure) for figure in figures if not isinstance(figure, Table) or figure.rows)
    html = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY}">
<title>{escape(title)}</title>
<style>{style}</style>
<header><h1>{escape(title)}</h1><p>{escape(subtitle)}</p></header>
{_render_warnings(warnings)}
<main>{sections}</main>
{_render_config(config_yaml)}
</html>
"""
    write_text_atomically(path, html)


def _render_warnings(warnings: Sequence[str]) -> str:
    items = "".join(f"<li>Warning: {escape(warning)}</li>" for warning in warnings)
    return f'<ul class="warnings">{items}</ul>' if items else ""


def _render_config(config_yaml: str) -> str:
    return f"<details><summary>Configuration</summary><pre>{escape(config_yaml)}</pre></details>" if config_yaml else ""


def _render_section(figure: Figure) -> str:
    match figure:
        case Table():
            body = _render_table(figure)
            rows = [figure.columns, *figure.rows]
            is_wide = any(sum(len(format_value(cell)) + 2 for cell in row) > _MAX_NARROW_ROW_LENGTH for row in rows)
        case Chart():
            body = render_chart(figure)
            is_wide = False
        case Heatmap():
            body = render_heatmap(figure)
            is_wide = len(figure.columns) > _MAX_NARROW_HEATMAP_COLUMNS
        case Gallery():
            body = _render_gallery(figure)
            is_wide = True
    return f'<section class="{"wide" if is_wide else ""}"><h2>{escape(figure.title)}</h2>{body}</section>'


def _render_table(table: Table) -> str:
    classes = ["number" if is_numeric else "" for is_numeric in table.find_numeric_columns()]

    def render_row(tag: str, cells: Sequence[object]) -> str:
        elements = [
            f'<{tag} class="{css_class}">{escape(format_value(cell))}</{tag}>'
            for cell, css_class in zip(cells, classes, strict=True)
        ]
        return f"<tr>{''.join(elements)}</tr>"

    body = "".join(render_row("td", row) for row in table.rows)
    return f"<table>{render_row('th', table.columns)}{body}</table>"


def _render_gallery(gallery: Gallery) -> str:
    elements = []
    for pixels, caption in zip(gallery.images, gallery.captions, strict=True):
        png = io.BytesIO()
        Image.fromarray(pixels).save(png, "PNG")
        source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
        elements.append(f'<figure><img src="{source}" alt=""><figcaption>{escape(caption)}</figcaption></figure>')
    return "".join(elements)
