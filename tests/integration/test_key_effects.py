"""A typed key either has an effect or is refused, for every key and kind."""

import contextlib
import inspect

import pytest

import rnnlab
from rnnlab.config.effects import find_unmet_condition, require_effective_keys
from rnnlab.config.keys import get_keys
from rnnlab.config.schema import KEYS, FileConfig, ModelConfig, TaskConfig, TrainerConfig
from tests.helpers.datasets import KINDS, create_task_case

SECTIONS = {"task": TaskConfig, "model": ModelConfig, "trainer": TrainerConfig}
# These modules read every key to validate, copy or store it.
PLUMBING_MODULES = ("rnnlab.config", "dataclasses", "copy")


@contextlib.contextmanager
def record_key_reads():
    """Yield the set of the keys that are read outside the config's own code."""
    names = set()

    def create_getter(section):
        def get_attribute(self, field):
            if not inspect.currentframe().f_back.f_globals.get("__name__", "copy").startswith(PLUMBING_MODULES):
                names.add(f"{section}.{field}")
            return object.__getattribute__(self, field)

        return get_attribute

    with pytest.MonkeyPatch.context() as patch:
        for section, section_class in SECTIONS.items():
            patch.setattr(section_class, "__getattribute__", create_getter(section), raising=False)
        yield names


@pytest.mark.parametrize("kind", KINDS)
def test_every_key_is_read_or_refused(kind, tmp_path):
    with record_key_reads() as read_names:
        run = rnnlab.train(*create_task_case(kind, tmp_path).overrides, "model.hidden=4", "trainer.max_steps=2")
    task = rnnlab.load(run.folder).task
    unread_names = [name for name in KEYS if "." in name and name not in read_names]
    unread_names = [name for name in unread_names if name not in get_keys(FileConfig, "task.")]  # depend on the format
    assert unread_names
    assert [name for name in unread_names if not find_unmet_condition(task.config, name, task.input_type)] == []
    for name in unread_names:
        with pytest.raises(rnnlab.InputError, match="has no effect"):
            require_effective_keys(task.config.with_values({name: "other"}), [name], task.input_type)


@pytest.mark.parametrize(
    ("kind", "overrides"),
    [
        ("classify", "task.horizon=7"),
        ("classify", "model.cell=gru model.gate_bias=1"),
        ("classify", "model=rnn model.input_dropout=0.2"),
        ("classify", "task.scan=pixels"),
        ("classify", "task.whitespace=false"),
        ("classify", "task.source=imdb"),
        ("classify", "task.max_len=null task.keep=tail"),
        ("classify", "trainer.schedule=constant trainer.warmup=0.2"),
        ("classify", "trainer.clip=null trainer.clip_by=value"),
        ("classify", "trainer.epochs=2 trainer.min_steps=10"),
        ("regress", "trainer.label_smoothing=0.1"),
        ("regress", "task.balance=true"),
        ("tag", "model.pooling=max"),
        ("language", "task.beam=2"),
        ("counting", "task.sep=tab"),
        ("transduce", "task.window=8"),
        ("forecast", "task.lowercase=true"),
    ],
)
def test_key_without_effect_is_refused_before_any_output(kind, overrides, cli, tmp_path):
    argv = ["train", *create_task_case(kind, tmp_path).overrides, *overrides.split(), "out=run"]
    name = overrides.split()[-1].partition("=")[0]
    assert f"Error: {name}=" in cli.run_expecting_error(*argv)
    assert not (tmp_path / "run").exists()


def test_sweep_refuses_key_that_data_leaves_without_effect(cli, tmp_path):
    overrides = create_task_case("classify", tmp_path).overrides
    assert "input type is image" in cli.run_expecting_error("train", "-m", *overrides, "task.scan=rows,pixels")


def test_recipe_values_and_defaults_are_accepted(cli):
    config = cli.run_json("train", "task=counting", "model.cell=gru", "task.horizon=1", "--cfg", "job")
    assert config["model"]["gate_bias"] > 0


def test_key_without_effect_is_refused_when_model_is_used(cli, tmp_path):
    cli("train", *create_task_case("classify", tmp_path).overrides, "trainer.max_steps=1")
    commands = (
        "predict text=fine task.beam=1",
        "predict text=fine task.sheet=New",
        "eval task.test_max=40",
        "eval task.target=stars",
        "eval path=reviews.csv split=val",
        "export task.sep=tab",
    )
    for argv in map(str.split, commands):
        assert f"{argv[-1]} has no effect" in cli.run_expecting_error(*argv)


def test_mapping_of_absent_labels_is_reported(cli, tmp_path):
    argv = ["train", *create_task_case("classify", tmp_path).overrides, "trainer.max_steps=1"]
    assert "task.mapping has no effect" in cli.run_expecting_error(*argv, "task.mapping={Bad:poor}")
    warnings = cli.run_json(*argv, "task.mapping={bad:poor,god:fine}")["warnings"]
    assert "no row has the label(s) ['god']" in warnings[0]
