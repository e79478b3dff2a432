"""`rnnlab tune`: a hyperparameter search."""

from argparse import Namespace

from rnnlab import api
from rnnlab.cli.commands.train import get_source_options, print_sweep
from rnnlab.cli.console import print_message


def tune_model(arguments: Namespace) -> int:
    search = api.tune(*arguments.positional, **get_source_options(arguments))
    status = print_sweep(search.folder, arguments.json)
    print_message(f"To train the best trial again: {search.command}")
    return status
