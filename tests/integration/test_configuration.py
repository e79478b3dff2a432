"""Composing a configuration on the command line, and the errors for invalid arguments."""

from pathlib import Path

import pytest
import yaml

from rnnlab.config import presets
from rnnlab.config.compose import Composer
from rnnlab.config.overrides import parse_overrides
from rnnlab.config.schema import KEYS
from tests.helpers.datasets import KINDS


def compose_config(cli, *argv):
    return yaml.safe_load(cli("train", *argv, "--cfg", "job").out)


@pytest.mark.parametrize("group", presets.GROUPS)
def test_every_preset_composes(group):
    composer = Composer()
    for name in presets.list_presets(group):
        overrides = [f"{group}={name}"] if group in ("task", "experiment") else ["task=news", f"{group}={name}"]
        if name in KINDS and name != "counting":
            overrides.append("task.path=data")
        assert composer.compose(parse_overrides(overrides)).task.name


def test_docs_list_every_key():
    page = (Path(__file__).parents[2] / "docs/configuration.md").read_text("utf-8")
    assert [name for name in KEYS if f"`{name}`" not in page] == []


def test_model_preset_replaces_task_recipe(cli):
    assert compose_config(cli, "task=news")["model"]["bidirectional"] is True
    news_model = compose_config(cli, "task=news", "model=rnn")["model"]
    assert news_model == compose_config(cli, "task=image", "model=rnn")["model"]


def test_overrides_take_precedence_in_any_order(cli):
    trainer = compose_config(cli, "trainer=sgd", "trainer.lr=7", "task=news")["trainer"]
    assert trainer.items() >= {"optimizer": "sgd", "lr": 7}.items()


def test_interpolation_uses_overridden_value(cli):
    assert compose_config(cli, "model.hidden=3", "experiment=textbook/counting")["model"]["embedding"] == 3


def test_model_preset_combines_with_experiment(cli):
    model = compose_config(cli, "experiment=textbook/language", "model=gru")["model"]
    assert model.items() >= {"cell": "gru", "hidden": 256}.items()


def test_config_dir_adds_presets(cli):
    Path("custom/model").mkdir(parents=True)
    Path("custom/model/small.yaml").write_text("hidden: 5\n")
    model = compose_config(cli, "task=news", "--config-dir", "custom", "model=small")["model"]
    assert model.items() >= {"hidden": 5, "ngrams": 0}.items()


def test_unknown_key_in_preset_is_refused(cli):
    Path("custom/model").mkdir(parents=True)
    Path("custom/model/typo.yaml").write_text("hiden: 5\n")
    assert "model.hidden" in cli.run_expecting_error("train", "--config-dir", "custom", "model=typo")


@pytest.mark.parametrize(
    "text", ["0011", "a=b,c", "[x]", "~", "${x}", "\\${y}", "评论 文本", "it's", "???", "true", "1e3"]
)
def test_text_values_are_verbatim(text, cli):
    assert compose_config(cli, "task=news", f"task.input={text}")["task"]["input"] == text


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("trian", "Did you mean 'train'"),
        ("train task=new", "Did you mean 'news'"),
        ("train model.hiden=1", "Did you mean 'model.hidden'"),
        ("train +model.hiden=1", "Did you mean 'model.hidden'"),
        ("train lr=1", "Did you mean 'trainer.lr'"),
        ("train model.cell=lsmt", "Did you mean 'lstm'"),
        ("train model.hidden=0", "at least 1"),
        ("train model.hidden=1.5", "an integer"),
        ("train model.hidden=", "an integer"),
        ("train model.hidden=null", "an integer"),
        ("train model.hidden=1,2", "Add -m"),
        ("train model.hidden=${nothing}", "can't be composed"),
        ("train model.hidden=10000000", "GB of memory"),
        ("train model.dropout=1", "below 1"),
        ("train trainer.lr=nan", "must be a number"),
        ("train model.bidirectional=maybe", "true or false"),
        ("train model=bilstm", "can't be bidirectional"),
        ("train model.head=none", "must be 4 wide"),
        ("train trainer.device=cuda:77", "no cuda:77 device"),
        ("train trainer.device=gpu", "Unknown device"),
        ("train task=classify", "task.path=FILE"),
        ("train task=classify task.path=absent.csv", "There is no file"),
        ("train task=image task.source=mnst", "Did you mean 'mnist'"),
        ("train task=classify task.path=~absent.csv", "There is no file"),
        ("eval task.horizon=3", "fixed when the model trained"),
        ("train news", "not key=value"),
        ("train --fast", "--fast"),
        ("train -m model.hidden=4,0", "at least 1"),
        ("train resume=absent", "There is no absent"),
        ("eval", "no run here yet"),
        ("eval ckpt=.", "holds no checkpoint"),
        ("eval cktp=x", "Did you mean 'ckpt'"),
        ("generate temperature=-1", "at least 0"),
    ],
)
def test_invalid_argument_gives_one_error_and_no_directory(command, message, cli):
    assert message in cli.run_expecting_error(*command.split())
    assert list(Path().iterdir()) == []
