"""Compose configuration files with Hydra."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import hydra
import yaml
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rnnlab.config.overrides import NO_PRESET
from rnnlab.config.presets import CONF, list_presets
from rnnlab.config.schema import Config
from rnnlab.config.sources import ConfigSources
from rnnlab.errors import InputError, create_unknown_name_error
from rnnlab.utils.extras import create_missing_extra_error

SWEEPER_ALTERNATIVE = "For a search, use `rnnlab tune`; for a grid, -m."

# Composing takes 0.1 s. The package's files don't change, so all loaders without user files or overrides share trees.
_built_in_trees: dict[str, DictConfig] = {}


class FileLoader:
    """Compose the primary file of `sources` with a choice for each group."""

    def __init__(self, sources: ConfigSources) -> None:
        self.sources = sources
        self.hydra_loader = _create_hydra_loader(None if sources.directories else CONF)
        self._trees: dict[str, DictConfig] = {}
        self.primary_name = sources.config_name
        self._search_path_overrides = []
        store = ConfigStore.instance()
        if sources.directories:
            # Hydra reads hydra.searchpath after it has found the primary config, so that is a stored wrapper.
            self.primary_name = f"rnnlab_primary_{sources.config_name.encode().hex()}"
            with explain_hydra_errors():
                store.store(self.primary_name, _create_primary_node(sources))
            directories = [quote_text(f"file://{directory}") for directory in (*sources.directories, CONF)]
            self._search_path_overrides.append(f"hydra.searchpath=[{','.join(directories)}]")
        defaults = Config().to_dict()
        for section in ("model", "trainer"):  # composed after the task's recipe, each resets its section
            store.store(section, defaults[section], group="blank", package=section)

    def list_presets(self, group: str) -> dict[str, Path]:
        return list_presets(group, *reversed(self.sources.directories))

    def load(self, groups: Mapping[str, str], hydra_overrides: Sequence[str] = ()) -> DictConfig:
        """Return the composed files, with the `hydra` node. The tree is cached, so callers must not change it."""
        trees = self._trees if self.sources.directories or hydra_overrides else _built_in_trees
        cache_key = str([groups, hydra_overrides])
        if cache_key not in trees:
            with explain_hydra_errors():
                trees[cache_key] = self._compose_groups(groups, hydra_overrides)
        trees[cache_key].hydra.runtime.cwd = str(Path.cwd())
        return trees[cache_key]

    def create_overrides(self, groups: Mapping[str, str], hydra_overrides: Sequence[str] = ()) -> list[str]:
        """Return the overrides for Hydra that set the search path and choose `groups`."""
        overrides = [*self._search_path_overrides, *hydra_overrides]
        if not groups:
            return overrides
        listed_groups = self._compose(overrides).hydra.runtime.choices if self.sources.find_primary_file() else groups
        for group, choice in groups.items():
            if choice == NO_PRESET:
                overrides += [f"~{group}"] if group in listed_groups else []
            elif group in listed_groups:
                overrides.append(f"{group}={quote_text(self._find_preset(group, choice))}")
            else:
                overrides += ["+blank@model=model"] if group == "model" else []
                overrides.append(f"+{group}={quote_text(self._find_preset(group, choice))}")
        return overrides

    def _compose_groups(self, groups: Mapping[str, str], hydra_overrides: Sequence[str]) -> DictConfig:
        tree = self._compose(self.create_overrides(groups, hydra_overrides))
        choices = tree.hydra.runtime.choices
        if choices.get("model") and "blank@model" in choices:  # a model replaces the task's whole section
            tree = self._compose([*self.create_overrides(groups, hydra_overrides), "blank@model=model"])
        if choices.get("experiment") or self.sources.find_primary_file():
            self._apply_typed_presets(tree, groups)
        return tree

    def _compose(self, overrides: list[str]) -> DictConfig:
        return self.hydra_loader.load_configuration(self.primary_name, overrides, RunMode.RUN, from_shell=False)

    def _find_preset(self, group: str, choice: str) -> str:
        presets = self.list_presets(group)
        name = choice.removesuffix(".yaml")
        if name not in presets:
            raise create_unknown_name_error(group, name, presets)
        return name

    def _apply_typed_presets(self, tree: DictConfig, groups: Mapping[str, str]) -> None:
        """Let the keys that a typed `task=`, `model=` or `trainer=` sets in its section win over later files."""
        for group, choice in groups.items():
            if group != "experiment" and choice != NO_PRESET:
                text = self.list_presets(group)[self._find_preset(group, choice)].read_text(encoding="utf-8")
                preset = OmegaConf.to_container(OmegaConf.create(text))
                assert isinstance(preset, dict)  # Hydra has composed it
                section = preset.get(group, {}) if "@package _global_" in text else preset
                for name in section.keys() - {"defaults"}:
                    OmegaConf.update(tree, f"{group}.{name!s}", section[name], merge=False, force_add=True)


def _create_primary_node(sources: ConfigSources) -> object:
    """Return a node that includes the primary file. A run's config is already resolved, so `${` in it is text."""
    if run_config := sources.find_run_config():
        return _escape_interpolations({"defaults": ["_self_"], **dict(yaml.safe_load(run_config.read_bytes()) or {})})
    return {"defaults": [f"/{sources.config_name}@_global_", "_self_"]}


def _escape_interpolations(value: object) -> object:
    if isinstance(value, dict):
        return {name: _escape_interpolations(item) for name, item in value.items()}
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def _create_hydra_loader(main_directory: Path | None) -> ConfigLoader:
    """Return a new loader, leaving Hydra's global one as it is: rnnlab may run inside another Hydra application."""
    previous = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        if main_directory:
            hydra.initialize_config_dir(str(main_directory), job_name="rnnlab", version_base="1.3")
        else:
            hydra.initialize(config_path=None, job_name="rnnlab", version_base="1.3")
        return GlobalHydra.instance().config_loader()
    finally:
        GlobalHydra.instance().hydra = previous


def quote_text(text: str) -> str:
    """Return `text` quoted for Hydra's override grammar."""
    return QuotedString(text, Quote.single).with_quotes()


@contextmanager
def explain_hydra_errors() -> Iterator[None]:
    """Turn an error from composing into an `InputError`."""
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError, OSError) as error:
        cause = str(error).split("Config search path")[0].strip()
        if "hydra/sweeper" in cause:
            raise InputError(f"rnnlab runs no sweeper plug-in. {SWEEPER_ALTERNATIVE}") from error
        if "hydra/launcher/submitit" in cause:
            raise create_missing_extra_error("slurm", "That launcher", "submitit") from error
        raise InputError(f"The configuration can't be composed: {cause}") from error
