"""`task.source=file.py:function`."""

import re
from pathlib import Path

import pytest

import rnnlab
from tests.helpers.datasets import TINY, generate_reviews, write_rows

SOURCE = "task.source=source.py:generate"
TRAIN = ["train", "task=classify", SOURCE, "task.examples=60", "task.window=9", *TINY]


@pytest.fixture
def docs_source():
    """Write the example in the docs, with a line that records each time its function runs."""
    page = (Path(__file__).parents[2] / "docs/python.md").read_text("utf-8")
    code = re.search(r"```python\n(# majority.py.*?)```", page, re.S)[1]
    Path("source.py").write_text(code.replace("    rng =", "    open('called', 'w').close()\n    rng ="))


def write_source(expression):
    Path("source.py").write_text(f"def generate(task):\n    return {expression}\n")


def test_source_trains_evaluates_and_resumes(cli, docs_source):
    result = cli.run_json(*TRAIN)
    assert cli.run_json("eval", SOURCE) == pytest.approx(result["test"])
    cli("train", "resume=latest", SOURCE, "trainer.epochs=3")


@pytest.mark.parametrize(
    "argv",
    [["eval"], ["train", "resume=run", "trainer.epochs=3"], ["train", "--config-path=run", "--config-name=config"]],
)
def test_stored_source_must_be_named_again(argv, cli, docs_source):
    cli(*TRAIN, "out=run")
    Path("called").unlink()
    assert f"name it again: {SOURCE}" in cli.run_expecting_error(*argv)
    assert not Path("called").exists()


def test_sweep_resumes_only_with_named_source(cli, docs_source):
    cli(*TRAIN, "-m", "seed=0,1", "out=sweep")
    assert "name it again" in cli.run_expecting_error("train", "resume=sweep", "trainer.epochs=3")
    cli("train", "resume=sweep", "trainer.epochs=3", SOURCE)


def test_prediction_does_not_need_source(cli, docs_source):
    cli(*TRAIN)
    Path("source.py").unlink()
    assert rnnlab.load().predict([[[1.0]] * 9])[0]["prediction"] in ("up", "down")


def test_checkpoint_omits_source_directory(cli, docs_source):
    cli(*TRAIN, f"task.source={Path.cwd()}/source.py:generate", "out=run")
    for name in ("best.safetensors", "report.html"):
        assert Path.cwd().name.encode() not in Path("run", name).read_bytes()


@pytest.mark.parametrize(
    ("kind", "expression"),
    [
        ("classify", "{'train': 'reviews.csv'}"),
        ("classify", "{'train': ([f'word {n}' for n in range(30)], [n % 2 for n in range(30)])}"),
        ("regress", "{'train': ([[n] * (1 + n % 3) for n in range(30)], range(30))}"),
        ("tag", "{'train': ([f'a {n}' for n in range(30)], [['X', 'Y']] * 30)}"),
        ("transduce", "{'train': ([f'a{n}' for n in range(30)], [f'{n}b' for n in range(30)])}"),
    ],
)
def test_each_kind_trains(kind, expression, cli):
    write_rows(Path("reviews.csv"), generate_reviews(), ("text", "label"))
    write_source(expression)
    assert cli.run_json("train", f"task={kind}", SOURCE, *TINY)["status"] == "finished"


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("{}['train']", "See line 2 of"),
        ("{'train': ([['the', 'cat']], [0])}", "join the tokens"),
        ("[]", "key 'train'"),
        ("{'train': (['a'], [])}", "1 inputs and 0 targets"),
        ("{'train': (['a', [1]], [0, 1])}", "all texts"),
        ("{'train': ([[float('nan')]], [0])}", "finite"),
        ("{'train': (['a'], [None])}", "one label"),
    ],
)
def test_invalid_source_is_refused(expression, message, cli):
    write_source(expression)
    assert message in cli.run_expecting_error("train", "task=classify", SOURCE)


@pytest.mark.parametrize(("item", "size"), [("'we saw Rome'", "3 word(s)"), ("[0.5, 1.5, 2.5]", "3 step(s)")])
def test_too_few_tags_are_refused_by_index(item, size, cli):
    write_source(f"{{'train': ([{item}] * 20, [['X', 'X', 'Y']] * 19 + [['X', 'Y']])}}")
    message = cli.run_expecting_error("train", "task=tag", SOURCE)
    assert re.search(rf"input 19 of 'train' has {re.escape(size)}.* and 2 tag", message)
