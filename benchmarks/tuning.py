"""What `rnnlab tune` gains over the default recipe, and over random search in the same space without pruning."""

import argparse
import tempfile
from pathlib import Path

import rnnlab
from rnnlab.metrics.specs import get_result_specs

TASKS = ("names", "pos", "ett")
METHODS = {"tune": [], "random search": ["search.sampler=random", "search.prune=false"]}


def compare_methods(task, seconds, seed):
    """Print the scores of the trial that each method selects on validation."""
    for method, overrides in METHODS.items():
        with tempfile.TemporaryDirectory() as directory:
            results = rnnlab.tune(
                f"task={task}", f"seed={seed}", f"search.timeout={seconds}", f"out={directory}", *overrides
            ).results
        default_result = next(result for result in results if Path(result["folder"]).name.endswith("default"))
        finished_count = sum(result["status"] == "finished" for result in results)
        if method == "tune":
            print(f"{task}, seed {seed}, defaults: {format_scores(default_result)}")
        print(
            f"{task}, seed {seed}, {method}: {format_scores(results[0])}; "
            f"{finished_count} of {len(results)} trials finished",
            flush=True,
        )


def format_scores(result):
    metric = get_result_specs(result)[0].name
    return f"val {metric} {result['val'][metric]:.4f}, test {result['test'][metric]:.4f}"


def main(argv=()):
    parser = argparse.ArgumentParser("scripts/bench tuning", description=__doc__)
    parser.add_argument("--seconds", type=float, default=300, help="the budget of each search")
    parser.add_argument("--seeds", type=int, default=1, help="the number of seeds")
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    arguments = parser.parse_args(argv)
    for task in arguments.tasks:
        for seed in range(arguments.seeds):
            compare_methods(task, arguments.seconds, seed)
