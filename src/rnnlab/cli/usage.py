"""Parse a command's arguments, and format the help."""

import argparse
import textwrap
from collections.abc import Sequence
from typing import NoReturn

from rnnlab.cli.registry import COMMANDS, Flag
from rnnlab.config.keys import get_keys
from rnnlab.config.options import USE_KEYS
from rnnlab.config.schema import KEYS, Config, TuneConfig
from rnnlab.errors import InputError

_HELP_WIDTH = 110
_JSON_FLAG = Flag(["--json"], "print one JSON value")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")

    def add_flag(self, flag: Flag) -> None:
        if flag.bare_value:
            self.add_argument(*flag.names, help=flag.help, choices=flag.choices, nargs="?", const=flag.bare_value)
        elif flag.metavar or flag.choices:
            self.add_argument(*flag.names, help=flag.help, metavar=flag.metavar, choices=flag.choices)
        else:
            self.add_argument(*flag.names, help=flag.help, action="store_true")


def parse_arguments(command_name: str, argv: Sequence[str]) -> argparse.Namespace:
    """Return the command's flags, and its other arguments as `positional`."""
    command = COMMANDS[command_name]
    parser = _Parser(
        f"rnnlab {command_name}",
        description=command.summary,
        epilog=_format_epilog(command_name),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("positional", nargs="*", metavar=command.metavar)
    for flag in (_JSON_FLAG, *command.flags):
        parser.add_flag(flag)
    return parser.parse_intermixed_args(argv)


def format_overview() -> str:
    """Return the text of `rnnlab --help`."""
    commands = "\n".join(f"  {name:12}{command.summary}" for name, command in COMMANDS.items())
    examples = "\n".join(_format_examples(name) for name in ("train", "eval", "predict", "generate"))
    return (
        "usage: rnnlab COMMAND [key=value ...] [--json]\n\nTrain recurrent networks, fast on a CPU.\n\n"
        f"commands:\n{commands}\n\nexamples:\n{examples}\n\n"
        "`rnnlab COMMAND --help` lists a command's keys, and `rnnlab --version` gives the version."
    )


def _format_epilog(command_name: str) -> str:
    section = COMMANDS[command_name].section
    paragraphs = [f"examples:\n{_format_examples(command_name)}"]
    if section:
        paragraphs.append(f"keys:\n{_format_keys(section)}")
    if section is Config:
        paragraphs.append("task=, model=, trainer= and experiment= select presets; `rnnlab list` shows them.")
    elif section is TuneConfig:
        paragraphs.append("The presets and keys of `train` also apply; one with several values is searched.")
    elif section:
        paragraphs.append(textwrap.fill(f"These keys of `train` also apply: {', '.join(USE_KEYS)}.", _HELP_WIDTH))
    return "\n\n".join(paragraphs)


def _format_examples(command_name: str) -> str:
    return "\n".join(f"  rnnlab {command_name} {example}".rstrip() for example in COMMANDS[command_name].examples)


def _format_keys(section: type) -> str:
    lines = []
    for name, key in get_keys(section).items():
        if section is TuneConfig and name in KEYS:
            continue
        choices = f" One of: {', '.join(key.choices)}." if key.choices and key.value_type is not bool else ""
        lines.append(textwrap.fill(f"  {name:28}{key.doc}{choices}", _HELP_WIDTH, subsequent_indent=" " * 30))
    return "\n".join(lines)
