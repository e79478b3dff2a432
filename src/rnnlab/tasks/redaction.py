"""Remove identifiers and training answers from the figures of a report, which users share."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

from rnnlab.config.schema import TaskConfig
from rnnlab.data.preprocessing.base import Splits
from rnnlab.reporting.figures import Figure, Heatmap, Table
from rnnlab.reporting.sequence_figures import ANSWER_SEPARATOR
from rnnlab.utils.formatting import truncate_text

_TOKEN = re.compile(r"[\w@]+(?:[.+-][\w@]+)*", re.ASCII)
_TEXT_COLUMNS = ("input", "text")
_ANSWER_COLUMNS = ("answer", "prediction")


def redact_figures(figures: list[Figure], config: TaskConfig, splits: Splits) -> list[Figure]:
    """Return the `figures` of the test split without identifiers or training answers, for a user's own texts.

    An identifier is a token with a digit or `@` that occurs in at most one line of the test split.
    """
    train = splits.train
    test = splits.test
    if not (config.path or config.test_path) or not (len(test.inputs) and isinstance(test.inputs[0], str)):
        return figures
    has_answers = config.kind == "transduce"
    rows = map(" ".join, zip(test.texts, test.labels, strict=True)) if has_answers else test.texts
    lines = test.texts[0].split("\n") if config.kind == "language" else rows
    redactor = _Redactor(_find_repeated_tokens(lines), set(map(truncate_text, train.labels)) if has_answers else ())
    columns = (*_TEXT_COLUMNS, *_ANSWER_COLUMNS) if has_answers else _TEXT_COLUMNS
    return [
        redactor.redact_table(figure, columns) if isinstance(figure, Table) else figure
        for figure in figures
        if not (has_answers and isinstance(figure, Heatmap) and redactor.is_attention_sensitive(figure))
    ]


def _find_repeated_tokens(lines: Iterable[str]) -> set[str]:
    counts = Counter(token for line in lines for token in set(_TOKEN.findall(line)))
    return {token for token, count in counts.items() if count > 1}


class _Redactor:
    def __init__(self, repeated_tokens: Collection[str], training_answers: Collection[str]) -> None:
        self._repeated_tokens = repeated_tokens
        self._training_answers = training_answers

    def redact_table(self, table: Table, columns: Collection[str]) -> Table:
        """Return `table` with the cells of `columns` redacted."""
        rows = [
            [
                self._redact(str(cell)) if name in columns else cell
                for name, cell in zip(table.columns, row, strict=True)
            ]
            for row in table.rows
        ]
        return replace(table, rows=rows)

    def is_attention_sensitive(self, heatmap: Heatmap) -> bool:
        """Return whether the axes of an attention `heatmap`, whose last row is the end token, spell redacted text."""
        axes = (heatmap.rows[:-1], heatmap.columns)
        texts = [truncate_text(separator.join(symbols)) for symbols in axes for separator in ("", " ")]
        return any(text != self._redact(text) for text in texts)

    def _redact(self, text: str) -> str:
        parts = [text] if text in self._training_answers else text.split(ANSWER_SEPARATOR)
        return ANSWER_SEPARATOR.join(
            "[training answer]" if part in self._training_answers else _TOKEN.sub(self._redact_token, part)
            for part in parts
        )

    def _redact_token(self, match: re.Match[str]) -> str:
        is_identifier = re.search(r"[\d@]", match[0]) and match[0] not in self._repeated_tokens
        return "[ID]" if is_identifier else match[0]
