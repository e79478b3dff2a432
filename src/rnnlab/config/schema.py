"""The frozen configuration of a run. `sections/` declares its keys."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

from rnnlab.config.keys import FilePath, create_section, flatten_values, get_keys, key, replace_values
from rnnlab.config.sections.files import FileConfig
from rnnlab.config.sections.model import BUILT_IN_CELLS, ModelConfig
from rnnlab.config.sections.search import SearchConfig
from rnnlab.config.sections.task import Kind, TaskConfig
from rnnlab.config.sections.trainer import TrainerConfig
from rnnlab.config.validation import require_named_cell, validate_config
from rnnlab.utils.filesystem import expand_user_path

__all__ = [
    "BUILT_IN_CELLS",
    "INPUT_PATH_KEYS",
    "KEYS",
    "Config",
    "FileConfig",
    "Kind",
    "ModelConfig",
    "TaskConfig",
    "TrainerConfig",
    "TuneConfig",
    "create_config",
    "require_named_cell",
]


@dataclass(frozen=True)
class Config:
    seed: int = key(0, "Seeds the training, not the split.", at_least=0)
    out: FilePath | None = key(None, "The directory of the run or sweep. Null creates one under outputs/.")
    resume: FilePath | None = key(None, "A run or sweep to resume.")
    numeric_recipe: dict[str, str] | None = key(
        None, "The `if_numeric` values of the recipe, which apply if the inputs are numeric sequences or audio."
    )
    task: TaskConfig = dataclasses.field(default_factory=TaskConfig)
    model: ModelConfig = dataclasses.field(default_factory=ModelConfig)
    trainer: TrainerConfig = dataclasses.field(default_factory=TrainerConfig)

    def with_values(self, values: Mapping[str, object]) -> "Config":
        """Return a copy with `values`, given by dotted name. They are not validated."""
        return replace_values(self, values)

    def to_dict(self) -> dict[str, object]:
        return dataclasses.asdict(self)

    def to_flat_dict(self) -> dict[str, object]:
        """Return the values by dotted name."""
        return flatten_values(Config, self.to_dict())

    def to_yaml(self) -> str:
        import yaml  # here, because `--help` imports this module

        return yaml.safe_dump(self.to_dict(), sort_keys=False, allow_unicode=True)


@dataclass(frozen=True)
class TuneConfig(Config):
    """The keys of `rnnlab tune`."""

    search: SearchConfig = dataclasses.field(default_factory=SearchConfig)


KEYS = get_keys(Config)
INPUT_PATH_KEYS = tuple(name for name in KEYS if KEYS[name].is_path and name not in ("out", "resume"))


def create_config(values: Mapping[str, object]) -> Config:
    """Return a validated config from `values`, nested or by dotted name. Input paths become absolute."""
    config = create_section(Config, values)
    flat = config.to_flat_dict()
    paths = {name: str(expand_user_path(str(flat[name])).absolute()) for name in INPUT_PATH_KEYS if flat[name]}
    config = config.with_values(paths)
    validate_config(config)
    return config
