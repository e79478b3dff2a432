"""Format values for tables, logs and messages."""

import re
from collections.abc import Sequence

# C0 and C1 control characters, except tab and newline.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def escape_control_characters(text: str) -> str:
    """Return `text` with each control character as a visible escape, so that a terminal doesn't interpret it."""
    return _CONTROL_CHARACTER.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def format_value(value: object) -> str:
    """Return `value` as the text of a table cell; None is empty."""
    if isinstance(value, float):
        return _format_float(value)
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "" if value is None else str(value)


def _format_float(value: float) -> str:
    if 0.001 <= abs(value) < 100:
        return f"{value:.4f}"
    if 100 <= abs(value) < 1e12:
        return f"{value:,.1f}"
    return f"{value:.3g}"


def truncate_text(text: str, max_length: int = 120) -> str:
    """Return `text` with at most `max_length` characters, ending in an ellipsis if it was longer."""
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def list_items(items: Sequence[object], max_count: int) -> str:
    """Return the first `max_count` of `items` with commas, and an ellipsis if there are more."""
    listed = ", ".join(truncate_text(str(item), 80) for item in items[:max_count])
    return f"{listed}, ..." if len(items) > max_count else listed
