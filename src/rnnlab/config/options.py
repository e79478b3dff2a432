"""The keys of the commands that use a trained model."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

from rnnlab.config.keys import FilePath, get_keys, key
from rnnlab.config.schema import KEYS, FileConfig
from rnnlab.errors import InputError, create_unknown_name_error

FILE_KEYS = tuple(get_keys(FileConfig, "task."))
# The keys of a run's configuration that can be set again when its model is used.
USE_KEYS = (
    "model.cell",
    "task.source",
    "model.engine",
    "trainer.device",
    "trainer.threads",
    "task.beam",
    "task.test_max",
    *FILE_KEYS,
)


def check_use_keys(names: Iterable[str], command_keys: Collection[str] = ()) -> None:
    """Raise `InputError` if one of `names` is neither in `command_keys` nor in `USE_KEYS`."""
    for name in names:
        if name not in command_keys and name not in USE_KEYS:
            if name in KEYS and "." in name:
                raise InputError(f"{name} was fixed when the model trained. Remove it, or train again.")
            raise create_unknown_name_error("key", name, [*command_keys, *USE_KEYS])


@dataclass(frozen=True)
class Options:
    ckpt: FilePath = key("latest", "A checkpoint, a run or sweep directory, or `latest`.")


@dataclass(frozen=True)
class EvalOptions(Options):
    split: Literal["val", "test"] = key("test", "Which split of the run's data to score.")
    path: FilePath | None = key(None, "Score this file instead.")


@dataclass(frozen=True)
class InputOptions(Options):
    text: str | None = key(None, "One input.")
    path: FilePath | None = key(None, "A file of inputs; `-` is standard input.")


@dataclass(frozen=True)
class PredictOptions(InputOptions):
    out: FilePath | None = key(None, "Write a .csv or .jsonl file, with the input's other columns.")
    batch_size: int | None = key(None, "Inputs per batch. It doesn't affect the predictions.", at_least=1)


@dataclass(frozen=True)
class InspectOptions(InputOptions):
    out: FilePath | None = key(None, "The page to write; by default inspect.html beside the checkpoint.")


@dataclass(frozen=True)
class ExportOptions(Options):
    out: FilePath = key("model.onnx", "The ONNX file to write.")


@dataclass(frozen=True)
class ServeOptions(Options):
    host: str = key("127.0.0.1", "The address to listen on. Any but loopback requires a token in RNNLAB_TOKEN.")
    port: int = key(8000, "The port to listen on; 0 selects a free one.", at_least=0, at_most=65535)


@dataclass(frozen=True)
class SamplingOptions:
    prompt: str = key("", "The text to continue.")
    length: int | None = key(None, "New tokens: 500, or for counting until the 2.", at_least=0)
    temperature: float = key(1.0, "0 takes the most probable token; higher is more random.", at_least=0)
    top_k: int | None = key(None, "Sample from this many of the most probable tokens.", at_least=0)
    top_p: float = key(1.0, "Sample from the most probable tokens up to this total probability.", above=0, at_most=1)
    seed: int | None = key(None, "The same seed gives the same text.", at_least=0)


@dataclass(frozen=True)
class GenerateOptions(SamplingOptions, Options):
    pass
