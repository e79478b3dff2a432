"""Read the `hydra` node. Each setting either works, or is refused with its alternative."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from rnnlab.config.keys import flatten_values
from rnnlab.config.loader import SWEEPER_ALTERNATIVE, FileLoader, explain_hydra_errors
from rnnlab.config.overrides import Overrides, format_override_value
from rnnlab.config.schema import Config
from rnnlab.config.sources import ConfigSources
from rnnlab.errors import InputError

_SUPPORTED_PREFIXES = ("mode", "run.dir", "sweep.dir", "sweeper.params", "launcher.", "job.name", "job.config")
_DERIVED_PREFIXES = ("runtime.", "overrides.", "searchpath", "job.override_dirname")
_IMPLIED_VALUES = {"job.chdir": False, "output_subdir": None}  # how rnnlab always behaves
_LOGGING_ALTERNATIVE = "A run writes train.log; in Python, configure the `rnnlab` logger."
_ALTERNATIVES = {
    "sweeper": SWEEPER_ALTERNATIVE,
    "sweep.subdir": "A job's directory is named after its swept keys; hydra.sweep.dir sets their parent.",
    "job.chdir": "rnnlab keeps the working directory; hydra.run.dir or out= sets the run's.",
    "job.env_": "Set the variable in the shell, or in the launcher's settings.",
    "output_subdir": "The run directory holds config.yaml.",
    "callbacks": "In Python, pass rnnlab.train(..., callbacks=[...]).",
    "job_logging": _LOGGING_ALTERNATIVE,
    "hydra_logging": _LOGGING_ALTERNATIVE,
    "verbose": _LOGGING_ALTERNATIVE,
}
_SWEEP_PREFIXES = ("hydra/launcher", "hydra.launcher", "hydra.sweep")


@dataclass(frozen=True)
class HydraSettings:
    is_multirun: bool = False
    sweep_params: list[str] = field(default_factory=list)  # as overrides
    run_dir: str | None = None  # with its interpolations unresolved, like the next
    sweep_dir: str | None = None
    launcher: str = "basic"


def read_hydra_settings(loader: FileLoader, groups: Mapping[str, str], overrides: Overrides) -> HydraSettings:
    """Return what the user's files and `overrides` set in the `hydra` node."""
    if not loader.sources.directories and not overrides.hydra:
        return HydraSettings()
    if any(override.lstrip("+").startswith("hydra.searchpath") for override in overrides.hydra):
        raise InputError("hydra.searchpath is not supported. Use --config-dir.")
    node = loader.load(groups, overrides.hydra).hydra
    default_values = _flatten_node(FileLoader(ConfigSources()).load({}).hydra)
    changes = {name: value for name, value in _flatten_node(node).items() if value != default_values.get(name)}
    for name in default_values.keys() - _flatten_node(node).keys():
        changes.setdefault(name, None)
    for name, value in changes.items():
        _require_supported(name, value)
    with explain_hydra_errors():
        params = flatten_values(Config, node.sweeper.get("params") or {})
    return HydraSettings(
        is_multirun=node.mode == RunMode.MULTIRUN,
        sweep_params=[f"{name}={format_override_value(value)}" for name, value in params.items()],
        run_dir=_get_text(changes, "run.dir"),
        sweep_dir=_get_text(changes, "sweep.dir"),
        launcher=node.runtime.choices["hydra/launcher"],
    )


def require_matching_mode(overrides: Overrides, is_sweep: bool) -> None:
    """Raise an `InputError` if a typed Hydra override belongs to the other mode."""
    for override in overrides.hydra:
        if is_sweep and override.lstrip("+").startswith("hydra.run."):
            raise InputError(f"{override} is for a single run. For a sweep, use hydra.sweep.dir or out=.")
        if not is_sweep and override.lstrip("+").startswith(_SWEEP_PREFIXES):
            raise InputError(f"{override} is for sweeps. Add -m.")


def _flatten_node(node: DictConfig) -> dict[str, object]:
    values = OmegaConf.to_container(node)
    assert isinstance(values, dict)
    return flatten_values(Config, {str(name): value for name, value in values.items()})


def _get_text(values: Mapping[str, object], name: str) -> str | None:
    return None if values.get(name) is None else str(values[name])


def _require_supported(name: str, value: object) -> None:
    if name.startswith(_SUPPORTED_PREFIXES + _DERIVED_PREFIXES) or (name, value) in _IMPLIED_VALUES.items():
        return
    alternative = next((text for prefix, text in _ALTERNATIVES.items() if name.startswith(prefix)), "Remove it.")
    raise InputError(f"hydra.{name} is not supported. {alternative}")
