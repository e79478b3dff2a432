"""Numeric sequences and recordings."""

import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile

from tests.helpers.files import detect_schema, format_csv, get_error_message, load_examples, load_inputs, write_file

GENERATOR = np.random.default_rng(0)
LENGTHS = [8, 5, 7, 8] * 5
SEQUENCES = [GENERATOR.normal(size=(length, 2)).round(3).astype(np.float32) for length in LENGTHS]
SEQUENCES[1][2, 0] = np.nan
LABELS = ["1", "2"] * 10
PADDED = np.stack([np.pad(steps, [(0, 8 - len(steps)), (0, 0)], constant_values=np.nan) for steps in SEQUENCES])


def create_long_frame():
    rows = [
        (f"s{number:02}", step, *values, LABELS[number])
        for number, steps in enumerate(SEQUENCES)
        for step, values in enumerate(steps)
    ]
    return pd.DataFrame(rows, columns=["sample_id", "time", "x", "y", "activity"])


def write_long_table():
    create_long_frame().sort_values(["sample_id", "time"], ascending=[True, False]).to_csv("a.csv", index=False)
    return Path("a.csv")


def write_interleaved_table():
    frame = create_long_frame().sort_values(["time", "sample_id"])
    frame.assign(time=pd.to_datetime(frame["time"], unit="s")).to_parquet("a.parquet")
    return Path("a.parquet")


def write_dated_table():
    frame = create_long_frame().sort_values(["sample_id", "time"], ascending=[True, False])
    dates = pd.to_datetime(frame["time"], unit="D", origin="2024-01-28").dt.strftime("%d.%m.%Y")
    frame.assign(time=dates).to_csv("a.csv", index=False)
    return Path("a.csv")


def write_wide_table():
    names = [f"{channel}{step}" for channel in "xy" for step in range(8)]
    frame = pd.DataFrame(PADDED.transpose(0, 2, 1).reshape(20, -1), columns=names)
    frame.assign(label=LABELS).to_csv("a.csv")
    return Path("a.csv")


def write_nested_lists():
    records = [{"values": steps.tolist(), "label": label} for steps, label in zip(SEQUENCES, LABELS, strict=True)]
    return write_file("a.json", json.dumps(records))


def create_list_columns():
    return pd.DataFrame({"a": [s[:, 0] for s in SEQUENCES], "b": [s[:, 1] for s in SEQUENCES], "label": LABELS})


def write_ts():
    lines = [
        ":".join(",".join(map(str, channel)).replace("nan", "?") for channel in steps.T) + f":{label}\n"
        for steps, label in zip(SEQUENCES, LABELS, strict=True)
    ]
    return write_file("a.ts", "# a comment\n@problemName a\n@classLabel true 1 2\n@data\n" + "".join(lines))


def write_npz():
    np.savez("a.npz", x=np.where(np.arange(8)[:, None] < np.c_[LENGTHS][:, None], PADDED, 0), y=LABELS, lengths=LENGTHS)
    return Path("a.npz")


def write_npy_pair():
    np.save("X_train.npy", PADDED)
    np.save("y_train.npy", np.eye(3)[list(map(int, LABELS))])
    return Path("X_train.npy")


SOURCES = [
    *(write_long_table, write_interleaved_table, create_long_frame, write_wide_table, write_nested_lists),
    *(create_list_columns, write_ts, write_npz, write_npy_pair, write_dated_table),
]


def assert_sequences_equal(actual, expected):
    assert len(actual) == len(expected)
    for actual_steps, expected_steps in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(actual_steps, expected_steps, strict=True)


@pytest.mark.parametrize("create_source", SOURCES)
def test_layouts_give_equal_sequences(create_source):
    source = create_source()
    examples = load_examples(source)
    assert_sequences_equal(examples.inputs, SEQUENCES)
    assert examples.targets == LABELS
    assert_sequences_equal(load_inputs(source, detect_schema(source)), SEQUENCES)


@pytest.mark.parametrize("suffix", [".npy", ".csv"])
def test_directory_of_sequences(suffix, tmp_path):
    for number, steps in enumerate(SEQUENCES):
        path = write_file(f"classes/{number // 10}/{number:02}{suffix}", "")
        frame = pd.DataFrame(steps, columns=["x", "y"]).rename_axis("time")
        np.save(path, steps) if suffix == ".npy" else frame[["y", "x"] if number else ["x", "y"]].to_csv(path)
    assert_sequences_equal(load_examples(tmp_path / "classes").inputs, SEQUENCES)
    assert_sequences_equal(load_inputs(path, detect_schema(tmp_path / "classes")), SEQUENCES[-1:])


def test_ucr_table_has_its_label_first():
    rows = [(label, *steps[:, 1]) for label, steps in zip(LABELS, PADDED, strict=True)]
    examples = load_examples(write_file("a.tsv", format_csv(rows, None, delimiter="\t")))
    assert_sequences_equal(examples.inputs, [steps[:, 1:] for steps in SEQUENCES])
    assert examples.targets == LABELS


def test_pixels_need_the_target_key():
    generator = random.Random(0)
    rows = [(row % 3, *generator.choices([0, 0, 0, 255], k=64)) for row in range(60)]
    path = write_file("a.csv", format_csv(rows, None))
    assert "task.target=" in get_error_message(load_examples, path)
    assert [steps.shape for steps in load_examples(path, target="1").inputs] == [(64, 1)] * 60


def test_features_are_found_by_name():
    frame = create_long_frame()
    schema = detect_schema(frame)
    assert_sequences_equal(load_inputs(frame[["y", "x", "time", "sample_id"]], schema), SEQUENCES)
    assert "column(s) y, missing" in get_error_message(load_inputs, frame.rename(columns={"y": "z"}), schema)


def test_targets_for_each_step_and_vectors():
    frame = create_long_frame().assign(left=lambda frame: 8 - frame["time"], size=2.5, weight=1.5)
    options = {"id": "sample_id", "input": "x,y"}
    assert load_examples(frame, "regress", target="left", **options).targets[1].tolist() == [[8], [7], [6], [5], [4]]
    assert load_examples(frame, "regress", target="size,weight", **options).targets[1].tolist() == [2.5, 1.5]
    assert load_examples(frame, "tag", target="left", **options).targets[1] == "8 7 6 5 4"
    assert "Use task=tag" in get_error_message(load_examples, frame, target="left", **options)


def test_groups_follow_the_sequences():
    frame = create_long_frame().assign(subject=lambda frame: frame["sample_id"].str[:2])
    assert load_examples(frame, group="subject").groups == ["s0"] * 10 + ["s1"] * 10


def test_repeated_time_within_a_sequence_is_refused():
    frame = create_long_frame().assign(sample_id=lambda frame: frame["sample_id"].str[:2], activity="a")
    assert "occurs twice" in get_error_message(load_examples, frame, id="sample_id", target="activity")


def test_table_of_audio_files():
    samples = np.linspace(-0.5, 0.5, 400, dtype=np.float32)
    path = write_file("data/a.csv", format_csv([("one.wav", "a"), ("two.flac", "b")], ("file", "label")))
    soundfile.write("data/one.wav", samples, 8000)
    soundfile.write("data/two.flac", np.stack([2 * samples * 0.99, 2 * samples * 0.01], 1), 44_100)
    recordings = load_examples(path).inputs
    assert [audio.sample_rate for audio in recordings] == [8000, 44_100]
    for audio in recordings:
        np.testing.assert_allclose(audio.samples, samples, atol=1e-4)
    write_file("data/one.wav", "no audio")
    assert "Can't read the audio file" in get_error_message(load_examples, path)


def test_recording_beyond_the_limit_is_refused(tmp_path):
    soundfile.write(write_file("classes/a/long.wav", ""), np.zeros(601_000), 1000)
    assert "the limit is 600 s" in get_error_message(load_examples, tmp_path / "classes")


@pytest.mark.parametrize("prefix", ["t", ""])
def test_wide_columns_that_were_sorted_as_text_are_read_in_step_order(prefix):
    values = np.random.default_rng(0).normal(size=(20, 12)).astype(np.float32)
    frame = pd.DataFrame(values).add_prefix(prefix).assign(label=LABELS).sort_index(axis="columns")
    np.testing.assert_allclose(np.stack(load_examples(frame).inputs)[..., 0], values)


def test_subject_number_is_no_feature(caplog):
    frame = create_long_frame().rename(columns={"activity": "label"})
    frame["subject"] = frame["sample_id"].str[1:].astype(int) // 4
    assert detect_schema(frame).inputs == ("x", "y")
    assert "task.group=subject" in caplog.text
    assert detect_schema(frame, input="x,subject").inputs == ("x", "subject")


def test_id_on_the_first_row_only_keeps_one_target_for_each_sequence():
    frame = create_long_frame()
    frame["sample_id"] = frame["sample_id"].where(frame["time"] == 0)
    assert load_examples(frame, "regress", id="sample_id", target="activity").targets == list(map(float, LABELS))
