"""Large inputs, each beside a tenth of itself. They are made by recombining the real data."""

import json
import random
import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile

from benchmarks.timing import RNNLAB_COMMAND, run_process
from rnnlab.config.compose import Composer
from rnnlab.config.overrides import parse_overrides
from rnnlab.tasks.preparation import load_splits

FIRST_STEP_LOG = "Model:"


def load_training_examples(task_name):
    return load_splits(Composer().compose(parse_overrides([f"task={task_name}"]))).train


def write_titles(path, row_count):
    """Write a CSV file. Each title is the start of one real title and the end of another from its class."""
    rng = random.Random(0)
    examples = load_training_examples("news")
    titles_by_label = {}
    for title, label in zip(examples.inputs, examples.targets, strict=True):
        titles_by_label.setdefault(label, []).append(title.replace('"', ""))
    lines = ["text,label\n"]
    for label in rng.choices(list(titles_by_label), list(map(len, titles_by_label.values())), k=row_count):
        first, second = rng.choices(titles_by_label[label], k=2)
        lines.append(f'"{first[: len(first) // 2]}{second[len(second) // 2 :]}",{label}\n')
    path.write_text("".join(lines), "utf-8")


def sample_lines(row_count):
    """Return the words of `row_count` lines, each joined from two lines of Shakespeare."""
    rng = random.Random(0)
    lines = [line for line in load_training_examples("shakespeare").inputs[0].split("\n") if line]
    return [" ".join(rng.choices(lines, k=2)).split() for _ in range(row_count)]


def write_label_lists(path, row_count):
    """Write JSON Lines in which a text's labels are the lengths of its first three words."""
    records = (
        {"text": " ".join(words), "labels": sorted({f"length {len(word)}" for word in words[:3]})}
        for words in sample_lines(row_count)
    )
    path.write_text("".join(json.dumps(record) + "\n" for record in records), "utf-8")


def write_spans(path, row_count):
    """Write JSON Lines in which each capitalized word is an entity."""
    records = (
        {"text": text, "entities": [[*match.span(), "NAME"] for match in re.finditer("[A-Z][A-Za-z]+", text)]}
        for text in map(" ".join, sample_lines(row_count))
    )
    path.write_text("".join(json.dumps(record) + "\n" for record in records), "utf-8")


def write_long_table(path, sequence_count):
    """Write sequences of 200 steps of three features, a step in each row."""
    units = np.repeat(np.arange(sequence_count), 200)
    features = np.random.default_rng(0).normal(size=(len(units), 3)).round(4)
    frame = pd.DataFrame(features, columns=["x", "y", "z"]).assign(unit=units, time=np.arange(len(units)) % 200)
    frame.assign(label=units % 4).to_csv(path, index=False)


def write_windows(path, window_count):
    """Write overlapping windows of 50 steps, from one recording of four features."""
    recording = np.random.default_rng(0).normal(size=(window_count + 49, 4)).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(recording, 50, axis=0).transpose(0, 2, 1)
    np.savez(path, x=windows, y=np.arange(window_count) % 4)


def write_recordings(path, recording_count):
    """Write a directory for each class, of one-second WAV files at 16 kHz."""
    rng = np.random.default_rng(0)
    for index in range(recording_count):
        (path / str(index % 4)).mkdir(parents=True, exist_ok=True)
        soundfile.write(path / str(index % 4) / f"{index}.wav", rng.uniform(-0.5, 0.5, 16_000), 16_000)


def print_numeric_rows(directory):
    cases = (
        ("sequences in a long table", ".csv", write_long_table, 2000),
        ("overlapping windows", ".npz", write_windows, 10_000),
        ("recordings", "", write_recordings, 500),
    )
    for name, suffix, write, base_count in cases:
        for count in (base_count, 10 * base_count):
            path = Path(directory, f"numeric{count}{suffix}")
            write(path, count)
            train = ["train", "task=classify", f"task.path={path}", f"out={path}-run"]
            print_row(f"{count:,} {name}, to the first step", train, FIRST_STEP_LOG)


def print_row(title, argv, until=None):
    result = run_process([*RNNLAB_COMMAND, *argv], until)
    print(f"{title:52}{result.seconds:7.1f} s{result.peak_megabytes:7.0f} MB", flush=True)


def main():
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "titles.csv")
        for row_count in (40_000, 400_000):
            write_titles(path, row_count)
            train = ["train", "task=classify", f"task.path={path}"]
            output = f"out={directory}/{row_count}"
            print_row(f"{row_count:,} titles, to the first step", [*train, f"{output}-start"], FIRST_STEP_LOG)
            print_row(f"{row_count:,} titles, one epoch and the test", [*train, "trainer.epochs=1", output])
        for row_count in (100_000, 1_000_000):
            write_titles(path, row_count)
            predict = ["predict", f"ckpt={directory}/40000", f"path={path}", f"out={directory}/predictions.csv"]
            print_row(f"predicting {row_count:,} rows", predict)
        for name, task, write in (("tickets", "classify", write_label_lists), ("sentences", "tag", write_spans)):
            path = Path(directory, f"{name}.jsonl")
            for row_count in (20_000, 200_000):
                write(path, row_count)
                train = ["train", f"task={task}", f"task.path={path}", f"out={directory}/{name}{row_count}"]
                print_row(f"{row_count:,} {name}, to the first step", train, FIRST_STEP_LOG)
        print_numeric_rows(directory)
        path = Path(directory, "corpus.txt")
        corpus = "".join(load_training_examples("shakespeare").inputs).encode()
        for megabytes in (10, 100):
            size = megabytes * 10**6
            path.write_bytes((corpus * (size // len(corpus) + 1))[:size])
            for unit in ("char", "word"):
                train = ["train", "task=language", f"task.path={path}", f"task.tokens={unit}"]
                title = f"a {megabytes} MB corpus by {unit}, to the first step"
                print_row(title, [*train, f"out={directory}/{unit}{megabytes}"], FIRST_STEP_LOG)
