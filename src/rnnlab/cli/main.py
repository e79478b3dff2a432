"""The entry point: run a command, and convert its outcome to an exit status."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence

from rnnlab.cli.registry import COMMANDS
from rnnlab.cli.streams import write_stderr, write_stdout
from rnnlab.cli.usage import format_overview, parse_arguments
from rnnlab.errors import RnnlabError, create_unknown_name_error
from rnnlab.utils.formatting import escape_control_characters

_INTERRUPTED_STATUS = 130


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.set_threshold(500_000)  # importing torch and reading a table allocate millions of objects, and no garbage
    status = run_command(sys.argv[1:])
    gc.freeze()  # skips a full collection at exit
    sys.exit(status)


def run_command(argv: Sequence[str]) -> int:
    """Run the command line `argv`, without the program name, and return its exit status."""
    try:
        status = _dispatch_command(*(argv or ["--help"]))
        write_stdout("", flush=True)
    except RnnlabError as error:
        write_stderr(escape_control_characters(f"Error: {error}\n"))
        return error.exit_status
    except KeyboardInterrupt as interrupt:
        write_stderr(escape_control_characters(f"{str(interrupt) or 'Interrupted.'}\n"))
        return _INTERRUPTED_STATUS
    return status


def _dispatch_command(name: str, *argv: str) -> int:
    if name in COMMANDS:
        arguments = parse_arguments(name, argv)
        from rnnlab.cli.console import show_progress

        with show_progress():
            return COMMANDS[name].load_handler()(arguments)
    if name in ("-h", "--help", "help"):
        write_stdout(format_overview() + "\n")
    elif name in ("-V", "--version"):
        from importlib.metadata import version

        write_stdout(f"rnnlab {version('rnnlab')}\n")
    elif name == "complete":  # the completion scripts call this
        from rnnlab.cli.completion import complete_line

        line = os.environ.get("COMP_LINE", "")
        cursor = int(os.environ.get("COMP_POINT", len(line)))
        write_stdout("\n".join(complete_line(line[:cursor], *argv[:1])) + "\n")
    else:
        raise create_unknown_name_error("command", name, COMMANDS)
    return 0
