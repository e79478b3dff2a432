"""The errors that end a command, each with its exit status."""

import difflib
from collections.abc import Iterable


class RnnlabError(Exception):
    """A failure that one message explains."""

    exit_status = 1


class InputError(RnnlabError):
    """The user's input is invalid. The message names the cause and the next step."""

    exit_status = 2


class RunError(RnnlabError):
    """The input was valid, and the run failed."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, and it can be resumed."""


def create_unknown_name_error(category: str, name: str, known_names: Iterable[str]) -> InputError:
    """Return the error for a `name` that is not in `known_names`, suggesting the closest that is."""
    known_names = list(known_names)
    last_part = name.rpartition(".")[2]
    matches = [known_name for known_name in known_names if known_name.rpartition(".")[2] == last_part]
    matches = matches or difflib.get_close_matches(name, known_names, n=1)
    hint = f"Did you mean '{matches[0]}'?" if matches else f"Choose from: {', '.join(known_names)}."
    return InputError(f"Unknown {category} '{name}'. {hint}")
