"""The manual's commands run as written, with a shorter training, and its links resolve."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rnnlab
from tests.helpers.datasets import create_task_case, generate_daily_series, generate_reviews, write_rows

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS_DOWNLOAD = re.compile(
    r"task=(news|imdb|names|image|shakespeare|pos|g2p|ett|speech)(\s|$)|textbook/(image|news|imdb|language)|pretrained="
)
SHORT_RUN = "trainer.max_steps=2"
SHORT_SEARCH = "search.trials=2"


def read_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def read_commands(page):
    """Return the arguments of each rnnlab command in `page`, except `serve` and those with shell variables."""
    lines = re.findall(r"^(?:rnnlab|scripts/run) (?!serve)([^$\n]*)$", "".join(read_blocks(page, "sh")), re.M)
    return [shlex.split(line, comments=True) for line in lines]


def starts_run(argv):
    return argv[0] in ("train", "tune") and not any(argument.startswith("resume=") for argument in argv)


def select_offline_commands(commands):
    """Drop each command that needs a download, and those that use its run."""
    selected = []
    is_offline = True
    for argv in commands:
        if starts_run(argv):
            is_offline = not NEEDS_DOWNLOAD.search(" ".join(argv))
        if is_offline or argv[0] == "list":
            selected.append(argv)
    return selected


def shorten_command(argv):
    if argv[0] == "tune":
        return [*argv, SHORT_SEARCH, SHORT_RUN] if starts_run(argv) else argv
    return [*argv, SHORT_RUN] if starts_run(argv) else argv


def write_example_files(page, directory):
    """Write the files that the manual's commands name, and the code blocks that start with a file name."""
    reviews = generate_reviews()
    write_rows(directory / "reviews.csv", reviews, ("text", "label"))
    write_rows(directory / "new.csv", [row[:1] for row in reviews], ("text",))
    pd.DataFrame(generate_reviews(seed=1), columns=["text", "label"]).to_excel(directory / "more.xlsx", index=False)
    write_rows(directory / "corpus.txt", [row[:1] for row in generate_reviews(400)])
    sentences = ["".join(f"{word} O\n" for word in text.split()) + "Rome B-LOC\n" for text, _ in reviews]
    (directory / "entities.conll").write_text("\n".join(sentences), "utf-8")
    write_rows(directory / "sales.csv", generate_daily_series(300), ("day", "sales"))
    write_rows(directory / "newer.csv", generate_daily_series(320), ("day", "sales"))
    rng = np.random.default_rng(0)
    cycles = [(unit, cycle, *rng.normal(size=2).round(3), 12 - cycle) for unit in range(30) for cycle in range(1, 13)]
    write_rows(directory / "engines.csv", cycles, ("unit", "cycle", "pressure", "speed", "remaining"))
    for split in ("TRAIN", "TEST"):
        lines = [",".join(map(str, rng.normal(size=30).round(3))) + f":{index % 2}\n" for index in range(20)]
        header = "@problemName GunPoint\n@univariate true\n@classLabel true 0 1\n@data\n"
        (directory / f"GunPoint_{split}.ts").write_text(header + "".join(lines), "utf-8")
    for block in read_blocks(page, "python"):
        if name := re.match(r"# (\w+\.py)\n", block):
            (directory / name[1]).write_text(block, "utf-8")


PAGES_WITH_COMMANDS = [page for page in PAGES if select_offline_commands(read_commands(page))]


@pytest.mark.parametrize("page", PAGES_WITH_COMMANDS, ids=lambda page: page.name)
def test_commands_succeed(page, cli, tmp_path):
    commands = select_offline_commands(read_commands(page))
    write_example_files(page, tmp_path)
    if not starts_run(commands[0]):
        kind = "language" if commands[0][0] == "generate" else "classify"
        rnnlab.train(*create_task_case(kind, tmp_path).overrides, "trainer.epochs=1")
    for argv in commands:
        cli(*shorten_command(argv), status=0)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], name
