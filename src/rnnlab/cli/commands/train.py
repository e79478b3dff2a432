"""`rnnlab train`: one run, a sweep, or the resumption of either."""

from __future__ import annotations

import shlex
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from rnnlab import api
from rnnlab.cli.commands.runs import print_leaderboard
from rnnlab.cli.console import is_rank_zero, print_json, print_message, print_tables
from rnnlab.cli.streams import write_stdout
from rnnlab.config.overrides import parse_overrides
from rnnlab.config.schema import BUILT_IN_CELLS
from rnnlab.config.sources import create_sources
from rnnlab.config.trust import is_custom_source
from rnnlab.errors import InputError
from rnnlab.reporting.tables import create_result_tables
from rnnlab.runs.directory import REPORT_FILE, SWEEP_FILE, Run
from rnnlab.runs.leaderboard import Leaderboard
from rnnlab.runs.manifest import read_manifest

if TYPE_CHECKING:
    from rnnlab.config.compose import Composer

# The command that is suggested after training, by task kind.
_NEXT_COMMANDS = {
    "counting": "generate {} prompt=0000001 temperature=0",
    "language": "generate {}",
    "forecast": "predict {}",
}


class SourceOptions(TypedDict):
    config_dir: str | None
    config_path: str | None
    config_name: str | None


def train_model(arguments: Namespace) -> int:
    if arguments.cfg or arguments.info:
        _print_config(arguments)
        return 0
    if arguments.resolve or arguments.package:
        raise InputError("--resolve and --package apply to the output of --cfg. Add --cfg job.")
    if _is_sweep(arguments):
        return print_sweep(api.sweep(*arguments.positional, **get_source_options(arguments)).folder, arguments.json)
    run = api.train(*arguments.positional, **get_source_options(arguments))
    if is_rank_zero():
        if arguments.json:
            print_json(run.result)
        else:
            print_tables(create_result_tables(run.result))
        print_message(f"Report: {run.folder / REPORT_FILE}")
        print_message(f"Next: rnnlab {_suggest_next_command(run)}")
    return 0


def get_source_options(arguments: Namespace) -> SourceOptions:
    """Return the flags that locate configuration files, as keyword arguments."""
    return SourceOptions(
        config_dir=arguments.config_dir, config_path=arguments.config_path, config_name=arguments.config_name
    )


def print_sweep(directory: Path, as_json: bool) -> int:
    """Print the leaderboard of the sweep in `directory`, and return the exit status.

    In a search, a trial that diverges is an ordinary outcome, and doesn't change the status.
    """
    leaderboard = Leaderboard(directory)
    print_leaderboard(leaderboard, as_json)
    print_message(f"Report: {directory / REPORT_FILE}")
    return 1 if leaderboard.unfinished and "search" not in read_manifest(directory) else 0


def _is_sweep(arguments: Namespace) -> bool:
    if resume_directory := api.begin_command(arguments.positional):
        return (resume_directory / SWEEP_FILE).exists()
    if arguments.multirun:
        return True
    overrides = parse_overrides(arguments.positional)
    may_set_mode = overrides.hydra or any(get_source_options(arguments).values())
    return bool(may_set_mode) and _create_composer(arguments).read_hydra_settings(overrides).is_multirun


def _create_composer(arguments: Namespace) -> Composer:
    from rnnlab.config.compose import Composer

    return Composer(create_sources(**get_source_options(arguments)))


def _print_config(arguments: Namespace) -> None:
    from rnnlab.config.inspection import collect_info, format_yaml, select_config

    composer = _create_composer(arguments)
    overrides = parse_overrides(arguments.positional)
    if arguments.cfg:
        value = select_config(composer, overrides, arguments.cfg, arguments.package)
    else:
        value = collect_info(composer, overrides, arguments.info)
    if arguments.json:
        print_json(value)
    else:
        write_stdout(format_yaml(value))


def _suggest_next_command(run: Run) -> str:
    config = run.config
    argv = [f"ckpt={run.folder}"]
    if config["model"]["cell"] not in BUILT_IN_CELLS:
        argv.append(f"model.cell={config['model']['cell']}")
    template = _NEXT_COMMANDS.get(config["task"]["kind"], "eval {}")
    if is_custom_source(config["task"]["source"]) and not template.startswith("generate"):
        argv.append(f"task.source={config['task']['source']}")
    return template.format(shlex.join(argv))
