"""Detecting whether a column holds several labels in a cell."""

import re
import warnings
from collections import Counter

from rnnlab.data.column import Column, format_cell
from rnnlab.data.detection.dialect import is_majority

_SEPARATORS = (",", ";", "|")
_LIST_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d+""")
_LIST_LITERAL = re.compile(rf"\[\s*(?:(?:{_LIST_ITEM.pattern})(?:[,\s]+(?:{_LIST_ITEM.pattern}))*[,\s]*)?\]")
# Parentheses and braces need a quoted first item, as "(1, 2)" may be one label.
_TUPLE_OR_SET_LITERAL = re.compile(r"""\((['"].*)?\)|\{(['"].*)\}|set\(\)""", re.DOTALL)
_DECIMAL_FRACTIONS = {"0", "00", "5", "50", "25", "75"}


def split_labels(cell: str, separator: str | None) -> list[str]:
    """Return the labels in `cell`: a list as Python or JSON writes it, or labels between `separator`s."""
    if is_list_literal(cell):
        return parse_list_literal(cell)
    parts = cell.split(separator) if separator else [cell]
    return [label for part in parts if (label := part.strip())]


def is_list_literal(cell: str) -> bool:
    """Return whether `cell` is a Python, NumPy or JSON list of strings or integers, or a tuple or set of strings."""
    if match := _TUPLE_OR_SET_LITERAL.fullmatch(cell):
        cell = f"[{match[1] or match[2] or ''}]"
    return cell.startswith("[") and bool(_LIST_LITERAL.fullmatch(cell))


def parse_list_literal(cell: str) -> list[str]:
    return [_unquote(item).strip() for item in _LIST_ITEM.findall(cell)]


def get_joined_texts(column: Column) -> list[str]:
    """Return the texts of `column`. A list of tokens that was saved as text is joined, as a native list is."""
    texts = column.get_texts()
    if not is_majority(map(is_list_literal, column.sample[:200])):
        return texts
    return [format_cell(parse_list_literal(text)) if is_list_literal(text) else text for text in texts]


def _unquote(item: str) -> str:
    if "\\" not in item:
        return item[1:-1] if item[0] in "'\"" else item
    escaped = item[1:-1].encode("latin-1", "backslashreplace")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # an unknown escape stays as it is
        text = escaped.decode("unicode_escape", "replace")
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # JSON escapes a pair of surrogates


def detect_label_separator(column: Column, is_multilabel: bool | None) -> str | None:
    """Return the character between the labels of `column`, or None if each cell is one label.

    Unless the user states `is_multilabel`, the parts must recur in other combinations: a name such as
    "Home, Garden" stays whole.
    """
    values = [text for text in column.get_categories()[1] if text]
    for separator in (*_SEPARATORS, " ") if is_multilabel else _SEPARATORS:
        combinations = [split_labels(value, separator) for value in values]
        compounds = [labels for labels in combinations if len(labels) > 1]
        if compounds and (is_multilabel or _are_combinations(combinations, compounds)):
            return separator
    return None


def _are_combinations(combinations: list[list[str]], compounds: list[list[str]]) -> bool:
    if all(len(labels) == 2 and labels[0].isdecimal() and labels[1] in _DECIMAL_FRACTIONS for labels in compounds):
        return False  # ratings with a decimal comma
    counts = Counter(label for labels in combinations for label in set(labels))
    parts = {label for labels in compounds for label in labels}
    singles = {labels[0] for labels in combinations if len(labels) == 1}
    # In a hierarchy or a product of two scales, each part has a fixed position and none stands alone.
    has_free_parts = any(labels[-1] in singles for labels in compounds) or len(set(map(len, compounds))) > 1
    return has_free_parts and sum(counts[label] > 1 for label in parts) > len(parts) / 2
