"""Keep a CSV file's text from running as a spreadsheet formula."""

import re

_FORMULA_START = re.compile(r"\s*[=+@-]|[\t\r]")
# A sign followed by digits, separators and currency signs: an amount, a percentage, a phone number or a placeholder
# dash. Without letters (other than an exponent or a unit), it can name no function, cell or link.
_SIGNED_NUMBER = re.compile(
    r"""\s*[+-]
    [\d\s.,'’()/:%‰°$¢£¥\u20a0-\u20c0-]*
    (?:(?<=[\d.])[eE][+-]?\d+ | (?<=[\d ])[^\W\d_]{1,3}\.? | inf | Infinity)?
    """,
    re.VERBOSE,
)


def escape_formula(cell: object) -> object:
    """Return `cell`, prefixed with an apostrophe if it is text that a spreadsheet would run. Numbers are unchanged."""
    if isinstance(cell, str) and _FORMULA_START.match(cell) and not _SIGNED_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
