"""The output of `--cfg` and `--info`."""

from collections.abc import Callable

import yaml
from hydra.core.plugins import Plugins
from hydra.types import RunMode
from omegaconf import OmegaConf

from rnnlab.config.compose import Composer
from rnnlab.config.loader import explain_hydra_errors
from rnnlab.config.overrides import Overrides
from rnnlab.config.presets import CONF
from rnnlab.errors import create_unknown_name_error
from rnnlab.utils.typing import JsonObject


def select_config(composer: Composer, overrides: Overrides, part: str, package: str | None = None) -> object:
    """Return the `job`, `hydra` or `all` configuration, or its node with the dotted name `package`."""
    tree: JsonObject = {}
    if part != "job":
        composer.read_hydra_settings(overrides)
        tree["hydra"] = OmegaConf.to_container(
            composer.loader.load(overrides.groups, overrides.hydra).hydra, enum_to_str=True
        )
    if part != "hydra":
        tree |= composer.compose(overrides).to_dict()
    node: object = tree
    for name in package.split(".") if package and package != "_global_" else ():
        if not isinstance(node, dict) or name not in node:
            raise create_unknown_name_error("package", name, node if isinstance(node, dict) else ())
        node = node[name]
    return node


def collect_info(composer: Composer, overrides: Overrides, topic: str) -> JsonObject:
    """Return the sections of `--info` for `topic`, which may be `all`."""
    collectors: dict[str, Callable[[], object]] = {
        "searchpath": lambda: [str(directory) for directory in (*composer.loader.sources.directories, CONF)],
        "defaults": lambda: _list_defaults(composer, overrides),
        "plugins": lambda: sorted(plugin.__name__ for plugin in Plugins.instance().discover()),
        "config": lambda: composer.compose(overrides).to_dict(),
    }
    names = collectors if topic == "all" else [topic.removesuffix("-tree")]
    return {name: collectors[name]() for name in names}


def format_yaml(value: object) -> str:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=True).removesuffix("...\n")


def _list_defaults(composer: Composer, overrides: Overrides) -> list[str]:
    """Return the files in the order of composition, each with the one that includes it."""
    loader = composer.loader
    choices = loader.load(overrides.groups, overrides.hydra).hydra.runtime.choices
    hydra_overrides = loader.create_overrides(overrides.groups, overrides.hydra)
    if choices.get("blank@model") and "+blank@model=model" not in hydra_overrides:
        hydra_overrides.append("blank@model=model")
    with explain_hydra_errors():
        defaults = loader.hydra_loader.compute_defaults_list(loader.primary_name, hydra_overrides, RunMode.RUN).defaults
    return [
        f"{default.config_path}" + ("" if default.parent == loader.primary_name else f" (from {default.parent})")
        for default in defaults
        if default.config_path != loader.primary_name and not str(default.config_path).startswith("hydra/")
    ]
