"""The table of commands. It imports no handler, so that `--help` and tab completion are fast."""

import pkgutil
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from rnnlab.config import options
from rnnlab.config.schema import Config, TuneConfig


@dataclass(frozen=True)
class Flag:
    """An option that starts with a dash. It takes a value if it has a `metavar` or `choices`."""

    names: Sequence[str]
    help: str
    metavar: str | None = None
    choices: Sequence[str] | None = None
    bare_value: str | None = None  # makes the value optional


@dataclass(frozen=True)
class Command:
    summary: str
    handler: str  # module:function, relative to rnnlab.cli.commands
    examples: Sequence[str]
    section: type | None = None  # the dataclass that declares the command's keys
    flags: Sequence[Flag] = field(default_factory=tuple)  # in addition to --json
    metavar: str = "key=value"  # of the positional arguments

    def load_handler(self) -> Callable[[Namespace], int]:
        """Import and return the function that runs the command."""
        handler: Callable[[Namespace], int] = pkgutil.resolve_name(f"rnnlab.cli.commands.{self.handler}")
        return handler


_CONFIG_DIR = Flag(["--config-dir", "-cd"], "a directory of your own task/, model/, ... files", metavar="DIR")
_CONFIG_SOURCES = (
    _CONFIG_DIR,
    Flag(["--config-path", "-cp"], "the directory of your own primary config file", metavar="DIR"),
    Flag(["--config-name", "-cn"], "the name of the primary config file, by default config", metavar="NAME"),
)
_INFO_TOPICS = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")

COMMANDS: Mapping[str, Command] = {
    "train": Command(
        summary="Train a model, sweep over settings, or resume.",
        handler="train:train_model",
        examples=[
            "",
            "task=news model.hidden=128",
            "task=classify task.path=reviews.csv",
            "-m task=image model.cell=gru,lstm model.hidden=64,128",
            "resume=latest",
        ],
        section=Config,
        flags=[
            *_CONFIG_SOURCES,
            Flag(["-m", "--multirun"], "sweep over comma-separated values"),
            Flag(["--cfg", "-c"], "print the configuration instead of training", choices=["job", "hydra", "all"]),
            Flag(["--package", "-p"], "with --cfg, print only this section or key", metavar="NAME"),
            Flag(["--resolve"], "with --cfg, resolve interpolations, as is always done for the job"),
            Flag(["--info", "-i"], "print how the configuration is composed", choices=_INFO_TOPICS, bare_value="all"),
        ],
    ),
    "tune": Command(
        summary="Search for better settings on validation, within a time or a number of trials.",
        handler="tune:tune_model",
        examples=[
            "task=classify task.path=reviews.csv search.timeout=300",
            "task=names 'trainer.lr=tag(log,interval(1e-4,1e-1))' model.cell=gru,lstm search.trials=20",
            "resume=latest",
        ],
        section=TuneConfig,
        flags=_CONFIG_SOURCES,
    ),
    "eval": Command(
        summary="Score a trained model.",
        handler="inference:evaluate_model",
        examples=["ckpt=latest", "ckpt=latest path=new.csv"],
        section=options.EvalOptions,
    ),
    "predict": Command(
        summary="Predict for a text, a file or standard input.",
        handler="inference:predict_inputs",
        examples=["ckpt=latest text='A fine film'", "ckpt=latest path=new.csv out=labelled.csv"],
        section=options.PredictOptions,
    ),
    "generate": Command(
        summary="Continue a text with a language model.",
        handler="inference:generate_text",
        examples=["ckpt=latest prompt=0000001 temperature=0"],
        section=options.GenerateOptions,
    ),
    "inspect": Command(
        summary="Show a model's states, gates and gradients on one input.",
        handler="inference:inspect_model",
        examples=["ckpt=latest text=0000011111"],
        section=options.InspectOptions,
    ),
    "export": Command(
        summary="Write a model as one ONNX file.",
        handler="inference:export_model",
        examples=["ckpt=latest out=model.onnx"],
        section=options.ExportOptions,
    ),
    "serve": Command(
        summary="Serve a model's predictions over HTTP.",
        handler="serve:serve_model",
        examples=["ckpt=latest", "ckpt=latest port=9000"],
        section=options.ServeOptions,
    ),
    "runs": Command(
        summary="Rank the runs in a directory, by default outputs/.",
        handler="runs:list_runs",
        examples=["", "outputs/news", "outputs/news --csv"],
        flags=[Flag(["--csv"], "print one CSV row for each run")],
        metavar="DIRECTORY",
    ),
    "list": Command(
        summary="List the tasks, models, trainers and experiments.",
        handler="listings:list_presets",
        examples=["", "tasks"],
        flags=[_CONFIG_DIR],
        metavar="GROUP",
    ),
    "completion": Command(
        summary="Print the shell code for tab completion: bash, zsh or fish.",
        handler="listings:print_completion_script",
        examples=["bash"],
        metavar="SHELL",
    ),
}
