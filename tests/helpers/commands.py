"""Run the real command line."""

import json
import re
import subprocess
import sys
from dataclasses import dataclass

from rnnlab.cli.main import run_command

RNNLAB_COMMAND = [sys.executable, "-m", "rnnlab"]


@dataclass
class CommandResult:
    status: int
    out: str
    err: str


class CommandRunner:
    """Run commands in this process, and capture their output."""

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, *argv, status=0):
        """Run `argv`, and assert that it exits with `status`."""
        self.capsys.readouterr()
        actual_status = run_command(list(map(str, argv)))
        result = CommandResult(actual_status, *self.capsys.readouterr())
        assert result.status == status, result.err
        return result

    def run_json(self, *argv):
        """Run `argv` with `--json`, and return the parsed output."""
        return json.loads(self(*argv, "--json").out)

    def run_expecting_error(self, *argv):
        """Assert that `argv` exits with status 2 and one error message, and return standard error."""
        result = self(*argv, status=2)
        assert len(re.findall("^Error:", result.err, re.M)) == 1
        return result.err


def run_in_subprocess(*argv, **options):
    """Run `argv` in a new process; `options` go to `subprocess.run`."""
    return subprocess.run([*RNNLAB_COMMAND, *map(str, argv)], capture_output=True, encoding="utf-8", **options)
