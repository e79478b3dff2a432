"""Whole processes, start to exit, against a tutorial-style script. Needs RNNLAB_DATA and Debian's Fashion-MNIST."""

import sys
import tempfile
from pathlib import Path

from benchmarks.timing import RNNLAB_COMMAND, run_process

TUTORIAL_COMMAND = [sys.executable, Path(__file__).with_name("tutorial.py")]
SWEEP_ARGUMENTS = "-m task=names model=gru model.pooling=mean trainer=adam trainer.epochs=5 trainer.batch_size=64"
LAUNCHERS = {"eight jobs on names": [], "eight jobs on names, joblib": ["hydra/launcher=joblib"]}


def print_row(title, script_seconds, rnnlab_seconds):
    print(f"{title:36}{script_seconds:10.1f}{rnnlab_seconds:10.1f}{script_seconds / rnnlab_seconds:7.1f}×", flush=True)


def main():
    print(f"{'':36}{'script s':>10}{'rnnlab s':>10}")
    with tempfile.TemporaryDirectory() as directory:
        for name in ("image", "news"):
            result = run_process([*RNNLAB_COMMAND, "train", f"experiment=textbook/{name}", f"out={directory}/{name}"])
            print_row(f"textbook/{name}", run_process([*TUTORIAL_COMMAND, name]).seconds, result.seconds)
        jobs = [[*TUTORIAL_COMMAND, "names", hidden_size, seed] for hidden_size in (64, 128) for seed in range(4)]
        script_seconds = sum(run_process(job).seconds for job in jobs)
        for index, (title, launcher) in enumerate(LAUNCHERS.items()):
            argv = [
                *SWEEP_ARGUMENTS.split(),
                "model.hidden=64,128",
                "seed=range(4)",
                *launcher,
                f"out={directory}/{index}",
            ]
            print_row(title, script_seconds, run_process([*RNNLAB_COMMAND, "train", *argv]).seconds)
