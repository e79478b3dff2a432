from pathlib import Path

import numpy as np

import rnnlab
from tests.helpers.datasets import STOP_WORDS, generate_reviews, write_rows

SENTENCES = [
    [(word, "O" if word in STOP_WORDS else "B-ADJ") for word in text.split()] for text, _ in generate_reviews()
]
SMALL = ["model.hidden=24", "model.embedding=24", "trainer.epochs=8", "trainer.lr=0.02"]


def write_conll(path, sentences):
    blocks = ["".join(f"{word} X {tag}\n" for word, tag in sentence) for sentence in sentences]
    path.write_text("-DOCSTART- X O\n\n" + "\n".join(blocks), "utf-8")
    return path


def write_conllu(path, sentences):
    lines = []
    for sentence in sentences:
        lines += ["# text = x", "1-2\tx" + "\t_" * 8]
        lines += [f"{index}\t{word}\t_\t{tag}" + "\t_" * 6 for index, (word, tag) in enumerate(sentence, 1)]
        lines.append("")
    path.write_text("\n".join(lines), "utf-8")
    return path


def write_pairs(path, sentences):
    return write_rows(path, [map(" ".join, zip(*sentence, strict=True)) for sentence in sentences], sep="\t")


def test_conll_forms_give_one_model(cli):
    writers = {"a.txt": write_conll, "a.conllu": write_conllu, "a.tsv": write_pairs}
    paths = [write(Path(name), SENTENCES) for name, write in writers.items()]
    scores = [cli.run_json("train", "task=tag", f"task.path={path}", *SMALL)["test"] for path in paths]
    assert scores[0] == scores[1] == scores[2]
    assert scores[0]["entity_f1"] == 1
    assert cli("predict", "text=a great film").out == "O B-ADJ O\n"
    assert len(cli.run_json("predict", "path=a.txt")) == len(cli.run_json("predict", "path=a.conllu")) == len(SENTENCES)
    misaligned = write_rows(Path("b.tsv"), [("a great film", "O O")], sep="\t")
    assert "3 tokens and 2 tags" in cli.run_expecting_error("eval", f"path={misaligned}")


def test_spelling_tags_unseen_words(tmp_path):
    rng = np.random.default_rng(0)
    suffix_rows = [rng.choice(["ing", "ly", "ness"], 5).tolist() for _ in range(200)]
    sentences = [[("".join(rng.choice(list("bcdfg"), 7)) + suffix, suffix) for suffix in row] for row in suffix_rows]
    overrides = ["task=tag", f"task.path={write_pairs(tmp_path / 'a.tsv', sentences)}", *SMALL]
    assert rnnlab.train(*overrides, "model.spelling=true").result["test"]["accuracy"] > 0.95
    assert rnnlab.train(*overrides, "model.spelling=false").result["test"]["accuracy"] < 0.6


def test_ignored_steps_do_not_count_as_targets():
    path = write_pairs(Path("a.tsv"), SENTENCES)
    run = rnnlab.train("task=tag", f"task.path={path}", "task.ignore_tag=O", "model.hidden=4", "trainer.max_steps=1")
    task = rnnlab.load(run.folder).task
    data = task.preprocessor.transform(task.loader.load_splits().train)
    expected = [tags.count("B-ADJ") for tags in data.examples.labels]
    assert [data.count_targets(np.array([row])) for row in range(len(data))] == expected
