"""Turn overrides and files into a validated config. Hydra composes the files, and the typed keys are set here."""

from collections.abc import Mapping
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from rnnlab.config.effects import require_effective_keys
from rnnlab.config.grammar import is_verbatim, parse_value
from rnnlab.config.hydra_settings import HydraSettings, read_hydra_settings
from rnnlab.config.keys import create_section, flatten_values
from rnnlab.config.loader import FileLoader, explain_hydra_errors
from rnnlab.config.numeric_recipe import extract_numeric_recipe
from rnnlab.config.overrides import Overrides
from rnnlab.config.schema import Config, create_config, require_named_cell
from rnnlab.config.sources import ConfigSources
from rnnlab.config.trust import require_named_source


class Composer:
    def __init__(self, sources: ConfigSources | None = None) -> None:
        self.loader = FileLoader(sources or ConfigSources())

    def compose(self, overrides: Overrides) -> Config:
        """Return the config of a single run. A typed key that has no effect is refused."""
        values = self.compose_values(overrides, self.read_hydra_settings(overrides).run_dir)
        require_effective_keys(create_section(Config, values), overrides.key_values)
        return create_config(values)

    def read_hydra_settings(self, overrides: Overrides) -> HydraSettings:
        return read_hydra_settings(self.loader, get_unswept_groups(overrides), overrides)

    def compose_values(self, overrides: Overrides, default_out: str | None = None) -> dict[str, object]:
        """Return the values that are set, by dotted name and not yet validated. `default_out` may interpolate."""
        typed_values = {name: parse_value(name, text) for name, text in overrides.key_values.items()}
        verbatim_values = {name: value for name, value in typed_values.items() if is_verbatim(name)}
        files = self.loader.load(overrides.groups, overrides.hydra)
        values = _flatten_tree(files)
        values = extract_numeric_recipe({name: value for name, value in values.items() if name not in typed_values})
        if run_config := self.loader.sources.find_run_config():
            values = self._replace_run_data(values, overrides, run_config.parent)
            _require_named_code(values, overrides)
            values["out"] = None
        if default_out is not None:
            values["out"] = default_out
        if (values | typed_values).get("trainer.patience"):
            values["task.min_val_size"] = 0  # early stopping needs a validation split
        values |= typed_values
        if any(_is_interpolation(value) for name, value in values.items() if name not in verbatim_values):
            visible_values = {
                name: value
                for name, value in values.items()
                if not (name in verbatim_values and _is_interpolation(value))
            }
            values = _resolve_interpolations(visible_values, files.hydra, overrides) | verbatim_values
        return values

    def _replace_run_data(self, values: dict[str, object], overrides: Overrides, run: Path) -> dict[str, object]:
        """Return the `values` of `run`, without its `task.` keys if a typed `task=` names data of its own."""
        if "task" not in overrides.groups:
            return values
        directories = tuple(directory for directory in self.loader.sources.directories if directory != run)
        preset = _flatten_tree(FileLoader(ConfigSources(directories)).load({"task": overrides.groups["task"]}))
        if not (preset.get("task.source") or preset.get("task.path")):
            return values
        return {name: value for name, value in values.items() if name in preset or not name.startswith("task.")}


def get_unswept_groups(overrides: Overrides) -> dict[str, str]:
    """Return the groups that have one choice in all jobs, and whose files may therefore configure the sweep."""
    return {group: text for group, text in overrides.groups.items() if not {",", "("} & set(text)}


def _require_named_code(values: Mapping[str, object], overrides: Overrides) -> None:
    config = create_section(Config, values)
    if "model.cell" not in overrides.values:
        require_named_cell(config.model.cell, None)
    if "task.source" not in overrides.values:
        require_named_source(config.task.source, None)


def _is_interpolation(value: object) -> bool:
    return "${" in str(value)


def _resolve_interpolations(
    values: Mapping[str, object], hydra_node: DictConfig, overrides: Overrides
) -> dict[str, object]:
    """Return `values` resolved against each other, the defaults and `hydra_node`."""
    with explain_hydra_errors():
        tree = OmegaConf.create({**Config().to_dict(), "hydra": OmegaConf.to_container(hydra_node)})
        tree.hydra.job.override_dirname = _format_override_dirname(hydra_node, overrides.values)
        for name, value in values.items():
            OmegaConf.update(tree, name, value, merge=False)
        return _flatten_tree(tree, resolve=True)


def _flatten_tree(tree: DictConfig, resolve: bool = False) -> dict[str, object]:
    """Return the values of `tree` by dotted name, without those of its `hydra` node."""
    nodes = {str(name): node for name, node in tree.items_ex(resolve, [key for key in tree if key != "hydra"])}
    values = {
        name: OmegaConf.to_container(node, resolve=resolve) if OmegaConf.is_config(node) else node
        for name, node in nodes.items()
    }
    return flatten_values(Config, values)


def _format_override_dirname(hydra_node: DictConfig, values: Mapping[str, str]) -> str:
    """Return `hydra.job.override_dirname`, which Hydra can't compute, as the typed keys bypass it."""
    style = hydra_node.job.config.override_dirname
    items = sorted(f"{name}{style.kv_sep}{text}" for name, text in values.items() if name not in style.exclude_keys)
    return str(style.item_sep).join(items)
