import random
import re
from pathlib import Path

import pytest

import rnnlab
from tests.helpers.datasets import TINY, generate_reviews, write_rows


def read_shared_files(run):
    names = ("best.safetensors", "last.safetensors", "report.html")
    checkpoints = [(run.folder / name).read_bytes() for name in names[:2]]
    headers = [data[8 : 8 + int.from_bytes(data[:8], "little")].decode() for data in checkpoints]
    return "\n".join([*headers, (run.folder / names[2]).read_text("utf-8")])


@pytest.mark.parametrize("kind", ["classify", "regress", "tag"])
def test_shared_files_hold_no_identifier(kind):
    rng = random.Random(0)
    rows = []
    for index, (text, _) in enumerate(generate_reviews()):
        text = f"ZQ{index}7x {text}"
        tags = " ".join(rng.choices(["O", "B-X"], k=len(text.split())))
        rows.append((text, {"classify": rng.choice("ab"), "regress": rng.random(), "tag": tags}[kind]))
    path = write_rows(Path("a.tsv"), rows, ("text", "target"), "\t")
    contents = read_shared_files(rnnlab.train(f"task={kind}", f"task.path={path}", *TINY))
    assert "[ID]" in contents
    assert not re.search(r"(?i)zq\d+7x", contents)


def test_shared_files_hold_no_training_answer():
    answers = ["call the night manager", "ask for a refund"]
    rows = [(text, answers[index % 3 == 0]) for index, (text, _) in enumerate(generate_reviews())]
    path = write_rows(Path("a.tsv"), rows, ("source", "target"), "\t")
    contents = read_shared_files(rnnlab.train("task=transduce", f"task.path={path}", *TINY))
    assert "[training answer]" in contents
    assert not any(answer in contents for answer in answers)
