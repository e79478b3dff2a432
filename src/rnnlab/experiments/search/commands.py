"""Start or resume a search from a command's overrides."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from rnnlab.config.compose import Composer
from rnnlab.config.hydra_settings import require_matching_mode
from rnnlab.config.keys import create_section, split_override
from rnnlab.config.overrides import parse_overrides
from rnnlab.config.schema import INPUT_PATH_KEYS
from rnnlab.config.sections.search import SearchConfig
from rnnlab.config.trust import CODE_KEYS, list_named_code
from rnnlab.errors import InputError
from rnnlab.experiments.frame_data import save_frame
from rnnlab.experiments.search.search import Search, SearchResult
from rnnlab.experiments.search.space import create_distributions, list_boundary_values, split_space
from rnnlab.experiments.search.state import SearchState
from rnnlab.experiments.search.study import silence_optuna
from rnnlab.experiments.search.trials import check_space, compose_trial
from rnnlab.experiments.setup import DataCache, select_environment
from rnnlab.experiments.sweep import choose_sweep_directory, open_sweep_directory
from rnnlab.runs.directory import require_unused
from rnnlab.runs.latest import set_latest
from rnnlab.runs.manifest import read_manifest
from rnnlab.utils.typing import JsonObject

if TYPE_CHECKING:
    import pandas as pd


def start_search(composer: Composer, argv: Sequence[str], frame: "pd.DataFrame | None" = None) -> SearchResult:
    """Check the space in `argv`, create the search's directory, and run it."""
    start_time = time.monotonic()
    options, other_argv = _split_options(argv)
    settings = composer.read_hydra_settings(parse_overrides(other_argv))
    if settings.launcher != "basic":
        raise InputError("A search runs its trials in turn, as each depends on the last. Remove hydra/launcher.")
    overrides = parse_overrides([*settings.sweep_params, *other_argv])
    require_matching_mode(overrides, is_sweep=True)
    fixed, space = split_space(composer, overrides)
    distributions = create_distributions(composer, space)
    config = compose_trial(composer, fixed, {}).config
    select_environment(config)
    directory = choose_sweep_directory(composer, fixed, [config])
    with save_frame(frame, directory) as frame_values:
        fixed = fixed.with_values(frame_values)
        config = config.with_values(frame_values)
        data_cache = DataCache()
        check_space(composer, fixed, distributions, data_cache)

        absolute_paths = {name: str(path) for name in INPUT_PATH_KEYS if (path := config.to_flat_dict()[name])}
        state = SearchState(
            options=options,
            directories=list(map(str, composer.loader.sources.directories)),
            config_name=composer.loader.sources.config_name,
            fixed_values={name: absolute_paths.get(name, text) for name, text in fixed.values.items() if name != "out"},
            space=space,
            seconds=0.0,
            trials=[],
        )
        searched_cells = list_boundary_values(distributions["model.cell"]) if "model.cell" in distributions else []
        search = Search(
            directory,
            argv,
            state,
            [config.model.cell, config.task.source, *map(str, searched_cells)],
            data_cache,
            start_time,
        )
        with open_sweep_directory(directory), silence_optuna():
            require_unused(directory)  # another process may have come first
            search.save()
            set_latest(directory)
            return search.run()


def resume_search(directory: Path, argv: Sequence[str]) -> SearchResult:
    """Continue the search in `directory`. A `search.timeout` or `search.trials` in `argv` is its new total budget."""
    options, other_argv = _split_options(argv)
    values = dict(map(split_override, other_argv))
    for name in values.keys() - {"resume", *CODE_KEYS}:
        raise InputError(
            f"A search keeps its settings when it resumes. Remove {name}={values[name]}, or start a new one."
        )
    if "search" not in read_manifest(directory):
        raise InputError(f"{directory} is not a search. To resume a run or a sweep, use `rnnlab train`.")
    with open_sweep_directory(directory), silence_optuna():
        manifest = read_manifest(directory)
        state = cast(SearchState, manifest["search"])
        if options.keys() & {"search.timeout", "search.trials"}:  # the stored one of the two would end it at once
            state["options"] |= {"search.timeout": None, "search.trials": None}
        state["options"] |= options
        named_code = list_named_code(values)
        return Search(directory, manifest["overrides"], state, named_code, DataCache(), time.monotonic()).run()


def _split_options(argv: Sequence[str]) -> tuple[JsonObject, list[str]]:
    """Return the validated `search.` keys in `argv`, and its other overrides."""
    search_argv = [override for override in argv if override.lstrip("+").startswith("search.")]
    options: JsonObject = dict(split_override(override.lstrip("+")) for override in search_argv)
    create_section(SearchConfig, options, "search.")
    return options, [override for override in argv if override not in search_argv]
