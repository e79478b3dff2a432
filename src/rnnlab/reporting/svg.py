"""SVG elements that charts and heat maps share. The browser lays out their text, so every script is legible."""

from html import escape

COLORS = ["#2563eb", "#ea580c", "#16a34a", "#9333ea", "#dc2626", "#0891b2", "#a16207", "#db2777", "#475569", "#65a30d"]


def render_text(x: float, y: float, text: str, anchor: str = "middle", attributes: str = "") -> str:
    """Return a text element at (`x`, `y`), with `text` escaped."""
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {attributes}>{escape(text)}</text>'
