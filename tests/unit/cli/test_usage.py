"""The help, the listings and tab completion."""

import re

import pytest

from rnnlab.cli.completion import complete_line
from rnnlab.cli.registry import COMMANDS
from rnnlab.cli.usage import parse_arguments
from tests.helpers.commands import run_in_subprocess


def test_help_shows_examples(cli):
    assert "rnnlab train task=news" in cli("--help").out


def test_tune_help_lists_only_search_keys(capsys):
    with pytest.raises(SystemExit):
        parse_arguments("tune", ["--help"])
    names = re.findall(r"^  (\w+)\.\w+ ", capsys.readouterr().out, re.M)
    assert set(names) == {"search"}


def test_version(cli):
    assert re.fullmatch(r"rnnlab \d+\.\d+\.\d+\n", cli("--version").out)


@pytest.mark.parametrize("name", COMMANDS)
def test_command_has_handler(name):
    assert callable(COMMANDS[name].load_handler())


def test_list_describes_every_preset(cli):
    listing = cli.run_json("list")
    assert {"news", "counting", "forecast"} < set(listing["task"])
    assert set(listing["model"]) == {"rnn", "rnn-cell", "embedding-rnn", "gru", "lstm", "bigru", "bilstm"}
    assert all(description for group in listing.values() for description in group.values())


@pytest.mark.parametrize("argv", [["train", "--help"], ["runs"], ["train", "--cfg", "job"]])
def test_quick_commands_do_not_import_torch(argv, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    process = run_in_subprocess(*argv)
    assert process.returncode == 0
    assert "rnnlab.config" in process.stderr
    assert " torch" not in process.stderr


def test_runs_imports_nothing_for_writing(monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    modules = set(run_in_subprocess("runs").stderr.split())
    assert "rnnlab.runs.directory" in modules
    assert not modules & {"filelock", "platformdirs"}


@pytest.mark.parametrize(
    ("line", "shell", "expected"),
    [
        ("rnnlab tr", "bash", ["train "]),
        ("rnnlab train task=ne", "bash", ["news ", "news-sample "]),
        ("rnnlab train -m model.hi", "bash", ["model.hidden="]),
        ("rnnlab eval split=v", "fish", ["split=val"]),
    ],
)
def test_completion(line, shell, expected):
    assert complete_line(line, shell) == expected


def test_completion_script_calls_rnnlab(cli):
    assert "rnnlab complete bash" in cli("completion", "bash").out
