"""`rnnlab list` and `rnnlab completion`."""

from argparse import Namespace
from pathlib import Path

from rnnlab.cli.completion import SCRIPTS
from rnnlab.cli.console import print_json, print_tables
from rnnlab.cli.streams import write_stdout
from rnnlab.config import presets
from rnnlab.errors import create_unknown_name_error
from rnnlab.reporting.figures import Table


def list_presets(arguments: Namespace) -> int:
    config_directory = Path(arguments.config_dir) if arguments.config_dir else None
    descriptions: dict[str, dict[str, str]] = {}
    for group in [name.removesuffix("s") for name in arguments.positional] or presets.GROUPS:
        if group not in presets.GROUPS:
            raise create_unknown_name_error("group", group, presets.GROUPS)
        paths = presets.list_presets(group, config_directory)
        descriptions[group] = {name: presets.read_description(path) for name, path in paths.items()}
    if arguments.json:
        print_json(descriptions)
    else:
        print_tables(
            Table(f"{group}=", ["name", "description"], list(rows.items())) for group, rows in descriptions.items()
        )
    return 0


def print_completion_script(arguments: Namespace) -> int:
    shell = " ".join(arguments.positional) or "bash"
    if shell not in SCRIPTS:
        raise create_unknown_name_error("shell", shell, SCRIPTS)
    write_stdout(SCRIPTS[shell] + "\n")
    return 0
