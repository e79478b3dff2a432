"""Generate small data sets of each kind."""

import random
from typing import NamedTuple

import numpy as np

TINY = ["model.hidden=12", "trainer.epochs=2"]
SENTIMENT_WORDS = {"good": ["great", "fine", "lovely", "café"], "bad": ["awful", "dull", "poor", "naïve"]}
STOP_WORDS = ["the", "a", "film", "was", "it", "very", "and", "story", "with", "of", "this", "so"]


class TaskCase(NamedTuple):
    """The overrides that train on a generated file, and inputs to predict for."""

    overrides: list
    inputs: list


def generate_reviews(count=120, seed=0):
    """Return `count` pairs of text and label."""
    rng = random.Random(seed)
    rows = []
    for index in range(count):
        label = ("good", "bad")[index % 2]
        words = rng.choices(STOP_WORDS, k=rng.randint(4, 9)) + rng.choices(SENTIMENT_WORDS[label], k=2)
        rows.append((" ".join(rng.sample(words, len(words))), label))
    return rows


def generate_daily_series(count=200, seed=0):
    """Return `count` pairs of date and value, with a trend and a weekly cycle."""
    days = np.arange(count)
    noise = np.random.default_rng(seed).normal(size=count)
    values = 100 + 0.8 * days + 12 * np.sin(days * 2 * np.pi / 7) + noise
    dates = np.datetime64("2023-01-01") + days
    return [(str(date), round(value, 2)) for date, value in zip(dates, values, strict=True)]


def write_rows(path, rows, header=None, sep=","):
    """Write `rows` under `header` without quoting, and return `path`."""
    all_rows = [header, *rows] if header else rows
    path.write_text("".join(sep.join(map(str, row)) + "\n" for row in all_rows), "utf-8")
    return path


def _generate_texts():
    return [text for text, _ in generate_reviews(9, seed=1)] + ["", "zzz ☃", "the " * 40]


def _create_classify_case(directory):
    path = write_rows(directory / "reviews.csv", generate_reviews(), ("text", "label"))
    return TaskCase(["task=classify", f"task.path={path}"], _generate_texts())


def _create_regress_case(directory):
    rows = [(text, len(text)) for text, _ in generate_reviews()]
    path = write_rows(directory / "sizes.csv", rows, ("text", "size"))
    return TaskCase(["task=regress", f"task.path={path}"], _generate_texts())


def _create_tag_case(directory):
    rows = []
    for text, _ in generate_reviews():
        tags = ["O" if word in STOP_WORDS else "B-ADJ" for word in text.split()]
        rows.append((text, " ".join(tags)))
    path = write_rows(directory / "tags.tsv", rows, sep="\t")
    return TaskCase(["task=tag", f"task.path={path}"], _generate_texts())


def _create_language_case(directory):
    path = write_rows(directory / "corpus.txt", [[text] for text, _ in generate_reviews(200)])
    overrides = ["task=language", f"task.path={path}", "task.window=16", "trainer.batch_size=8"]
    return TaskCase(overrides, _generate_texts())


def _create_counting_case(directory):
    return TaskCase(["task=counting", "task.examples=200", "task.test_max=30"], ["0001", "", "0", "000000111"])


def _create_transduce_case(directory):
    rng = random.Random(0)
    words = sorted({"".join(rng.choices("abcdef", k=rng.randint(2, 6))) for _ in range(300)})
    rows = [(word, word[::-1] + "s") for word in words]
    path = write_rows(directory / "pairs.tsv", rows, ("source", "target"), "\t")
    return TaskCase(["task=transduce", f"task.path={path}"], [*words[::40], "", "☃"])


def _create_forecast_case(directory):
    path = write_rows(directory / "sales.csv", generate_daily_series(), ("day", "sales"))
    inputs = [np.array([value for _, value in generate_daily_series(length, seed=length)]) for length in (60, 75, 90)]
    return TaskCase(["task=forecast", f"task.path={path}", "task.horizon=7"], inputs)


def create_numeric_case(directory):
    """Write a long table of labelled numeric sequences, of two features and different lengths, into `directory`."""
    rng = np.random.default_rng(0)
    sequences = [rng.normal(unit % 2, 1, (rng.integers(3, 12), 2)).round(3) for unit in range(60)]
    rows = [
        (unit, time, *features, ("low", "high")[unit % 2])
        for unit, steps in enumerate(sequences)
        for time, features in enumerate(steps)
    ]
    path = write_rows(directory / "sensors.csv", rows, ("unit", "time", "x", "y", "label"))
    overrides = ["task=classify", f"task.path={path}", "task.id=unit", "task.min_val_size=0", "trainer.batch_size=8"]
    return TaskCase(overrides, [rng.normal(size=(length, 2)).round(3) for length in (5, 40, 1, 9)])


_CASE_FACTORIES = {
    "classify": _create_classify_case,
    "regress": _create_regress_case,
    "tag": _create_tag_case,
    "language": _create_language_case,
    "counting": _create_counting_case,
    "transduce": _create_transduce_case,
    "forecast": _create_forecast_case,
}
KINDS = list(_CASE_FACTORIES)


def create_task_case(kind, directory):
    """Write a small data set of `kind` into `directory`."""
    return _CASE_FACTORIES[kind](directory)
