"""`rnnlab runs`: the leaderboard of a directory."""

from argparse import Namespace

from rnnlab.cli.console import print_json, print_message, print_tables
from rnnlab.cli.leaderboard_csv import format_leaderboard_csv
from rnnlab.cli.streams import write_stdout
from rnnlab.errors import InputError
from rnnlab.reporting.tables import create_leaderboard_tables
from rnnlab.runs.directory import OUTPUTS_DIRECTORY
from rnnlab.runs.discovery import locate_path
from rnnlab.runs.leaderboard import Leaderboard


def list_runs(arguments: Namespace) -> int:
    if len(arguments.positional) > 1:
        raise InputError(f"`rnnlab runs` takes one directory, got {len(arguments.positional)}.")
    if arguments.csv and arguments.json:
        raise InputError("Give --csv or --json, not both.")
    leaderboard = Leaderboard(locate_path(arguments.positional[0]) if arguments.positional else OUTPUTS_DIRECTORY)
    if arguments.csv:
        write_stdout(format_leaderboard_csv(leaderboard))
    else:
        print_leaderboard(leaderboard, arguments.json)
    if not leaderboard.results:
        print_message(f"There are no runs in {leaderboard.directory}. Start one with `rnnlab train`.")
    return 0


def print_leaderboard(leaderboard: Leaderboard, as_json: bool) -> None:
    if as_json:
        print_json(leaderboard.results)
    else:
        print_tables(create_leaderboard_tables(leaderboard))
