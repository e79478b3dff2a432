"""Figures of step-by-step predictions, generated text and attention."""

from collections.abc import Iterable, Mapping, Sequence

from rnnlab.reporting.figures import Heatmap, Table
from rnnlab.utils.formatting import truncate_text

ANSWER_SEPARATOR = " | "  # between the correct answers to one input


def create_step_table(steps: Iterable[int], columns: Mapping[str, Sequence[str] | Sequence[float]]) -> Table:
    """Tabulate `columns`, each of which has one value for each of `steps`."""
    rows = [list(row) for row in zip(steps, *columns.values(), strict=True)]
    return Table("The prediction, step by step", ["step", *columns], rows)


def create_mistakes_table(target_heading: str, mistakes: Iterable[tuple[str, str, str]]) -> Table:
    """Tabulate `mistakes` of (input, target, prediction)."""
    rows = [[truncate_text(text) for text in mistake] for mistake in mistakes]
    return Table("Some mistakes", ["input", target_heading, "prediction"], rows)


def create_word_mistakes_table(mistakes: Iterable[tuple[list[str], list[str], list[str]]]) -> Table:
    """Tabulate the first consecutive wrong tags of each of `mistakes`, which are (words, targets, predictions)."""
    rows = []
    for words, targets, predictions in mistakes:
        is_correct = [expected == actual for expected, actual in zip(targets, predictions, strict=True)]
        start = is_correct.index(False)
        span = slice(start, [*is_correct, True].index(True, start))
        rows.append([truncate_text(" ".join(cell)) for cell in (words, words[span], targets[span], predictions[span])])
    return Table("Some mistakes", ["input", "text", "target", "prediction"], rows)


def create_samples_table(samples: Mapping[float, str]) -> Table:
    """Tabulate the text that was generated at each temperature."""
    return Table(
        "Samples", ["temperature", "text"], [[str(temperature), text] for temperature, text in samples.items()]
    )


def create_attention_heatmap(symbols: list[str], tokens: list[str], weights: list[list[float]]) -> Heatmap:
    """Show attention `weights` of shape (output `symbols`, input `tokens`)."""
    return Heatmap("Attention: the answer down, the input across", symbols, tokens, weights)
