"""What the commands write: standard output, and the files that `out=` names."""

import csv
import json
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import rnnlab
from tests.helpers.commands import RNNLAB_COMMAND, run_in_subprocess
from tests.helpers.datasets import TINY, create_task_case, write_rows

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="requires POSIX file modes and links")


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory, isolated_environment):
    directory = tmp_path_factory.mktemp("outputs")
    return rnnlab.train(*create_task_case("classify", directory).overrides, *TINY, f"out={directory / 'run'}").folder


@pytest.fixture
def ckpt(run_directory):
    return f"ckpt={run_directory}"


@pytest.fixture
def input_path():
    rows = [(7, "great 电影", "x"), (8, "", "y"), (9, "awful", "z")]
    return write_rows(Path("new.csv"), rows, ("id", "Text", "prediction"))


def run_with_closed_pipe(*argv):
    """Run `argv` with standard output and error on a pipe that has no reader, and return the exit status."""
    read_end, write_end = os.pipe()
    os.close(read_end)
    try:
        return subprocess.run([*RNNLAB_COMMAND, *argv], stdout=write_end, stderr=write_end).returncode
    finally:
        os.close(write_end)


def test_predict_reads_standard_input(ckpt):
    assert run_in_subprocess("predict", ckpt, input="great lovely film\r\nawful dull film\r\n").stdout == "good\nbad\n"


def test_predict_json_equals_python_interface(cli, ckpt, run_directory):
    assert cli.run_json("predict", ckpt, "text=null") == rnnlab.load(run_directory).predict(["null"])


def test_predict_refuses_single_string(run_directory):
    with pytest.raises(rnnlab.InputError, match="list of inputs"):
        rnnlab.load(run_directory).predict("one text")


def test_generate_refuses_classifier(cli, ckpt):
    assert "Only a language model" in cli.run_expecting_error("generate", ckpt)


def test_csv_output_keeps_input_columns(cli, ckpt, input_path):
    cli("predict", ckpt, f"path={input_path}", "out=a/out.csv")
    text = Path("a/out.csv").read_bytes().decode()
    assert text.startswith("\ufeffid,Text,prediction,prediction_2,probability\r\n7,great 电影,x,good,0.")


def test_jsonl_output_keeps_input_columns(cli, ckpt, input_path):
    cli("predict", ckpt, f"path={input_path}", "out=out.jsonl")
    assert [json.loads(line)["id"] for line in Path("out.jsonl").read_text("utf-8").splitlines()] == ["7", "8", "9"]


def test_csv_output_keeps_numbers_and_escapes_formulas(cli, ckpt):
    rows = [("fine film", "-5%", "007", "=1+1"), ("dull film", "-.5", "1.50", "@x")]
    write_rows(Path("new.csv"), rows, ("text", "change", "code", "note"))
    cli("predict", ckpt, "path=new.csv", "out=out.csv")
    written_rows = list(csv.reader(Path("out.csv").read_text("utf-8-sig").splitlines()))
    assert [row[1:4] for row in written_rows[1:]] == [["-5%", "007", "'=1+1"], ["-.5", "1.50", "'@x"]]


def test_out_requires_known_suffix(cli, ckpt):
    assert ".csv or .jsonl" in cli.run_expecting_error("predict", ckpt, "text=a", "out=a.xlsx")


def test_out_does_not_replace_input(cli, ckpt, input_path):
    assert "overwrite the input" in cli.run_expecting_error("predict", ckpt, f"path={input_path}", "out=./new.csv")


def test_out_does_not_replace_standard_input(ckpt, input_path):
    with input_path.open("rb") as stdin:
        assert "overwrite the input" in run_in_subprocess("predict", ckpt, "out=new.csv", stdin=stdin).stderr


def test_out_does_not_replace_training_data(cli, ckpt, run_directory):
    out = run_directory.parent / "reviews.csv"
    assert "model's own data" in cli.run_expecting_error("predict", ckpt, "text=a", f"out={out}")


@pytest.mark.parametrize(("command", "name"), [("predict", "metrics.jsonl"), ("inspect", "report.html")])
def test_out_does_not_replace_run_files(command, name, cli, ckpt, run_directory):
    shutil.copytree(run_directory, "other_run")
    assert "run's own file" in cli.run_expecting_error(command, ckpt, "text=a", f"out=other_run/{name}")


def test_out_does_not_replace_out_of_fold_predictions(cli, ckpt, run_directory):
    shutil.copytree(run_directory, "other_run")
    Path("other_run/out_of_fold.csv").touch()
    assert "run's own file" in cli.run_expecting_error("predict", ckpt, "text=a", "out=other_run/out_of_fold.csv")


def test_out_does_not_replace_read_only_file(cli, ckpt, input_path):
    input_path.chmod(stat.S_IREAD)
    assert "read-only" in cli.run_expecting_error("predict", ckpt, "text=a", f"out={input_path}")


@posix_only
def test_out_keeps_file_mode(cli, ckpt, input_path):
    input_path.chmod(0o600)
    cli("predict", ckpt, "text=a", f"out={input_path}")
    assert stat.S_IMODE(input_path.stat().st_mode) == 0o600


@posix_only
def test_out_writes_through_symbolic_link(cli, ckpt, input_path):
    Path("link.csv").symlink_to(input_path)
    cli("predict", ckpt, "text=a", "out=link.csv")
    assert "probability" in input_path.read_text("utf-8")


def test_closed_pipe_does_not_truncate_out(ckpt):
    write_rows(Path("many.csv"), [(index, "a great film") for index in range(2000)], ("id", "text"))
    assert run_with_closed_pipe("predict", ckpt, "path=many.csv", "out=out.jsonl", "--json") == 0
    assert len(Path("out.jsonl").read_text("utf-8").splitlines()) == 2000


def test_closed_pipe_does_not_fail_run(tmp_path):
    assert run_with_closed_pipe("train", *create_task_case("classify", tmp_path).overrides, *TINY, "out=run") == 0
    assert json.loads(Path("run/result.json").read_text("utf-8"))["status"] == "finished"


def test_closed_pipe_keeps_error_status():
    assert run_with_closed_pipe("eval", "ckpt=absent") == 2
