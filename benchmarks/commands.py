"""Start-up: the best of five whole processes, in seconds."""

import sys
import tempfile

from benchmarks.timing import RNNLAB_COMMAND, run_process


def main():
    with tempfile.TemporaryDirectory() as directory:
        train = [*RNNLAB_COMMAND, "train", "trainer=quick"]
        run_process([*train, "-m", "task=news-sample", "seed=range(20)", f"out={directory}/sweep"])
        run_process([*train, "task=news", f"out={directory}/news"])
        run_process([*train, f"out={directory}/counting"])
        commands = {
            "--help": [*RNNLAB_COMMAND, "--help"],
            "runs, of 22": [*RNNLAB_COMMAND, "runs", directory],
            "train --cfg job": [*RNNLAB_COMMAND, "train", "--cfg", "job"],
            "python -c 'import torch'": [sys.executable, "-c", "import torch"],
            "predict text=, news": [*RNNLAB_COMMAND, "predict", f"ckpt={directory}/news", "text=球队夺得冠军"],
            "generate, counting": [*RNNLAB_COMMAND, "generate", f"ckpt={directory}/counting", "length=20"],
            "inspect, news": [*RNNLAB_COMMAND, "inspect", f"ckpt={directory}/news", "text=球队夺得冠军"],
            "eval, news": [*RNNLAB_COMMAND, "eval", f"ckpt={directory}/news"],
        }
        rounds = [[run_process(command).seconds for command in commands.values()] for _ in range(5)]
        for title, times in zip(commands, zip(*rounds, strict=True), strict=True):
            print(f"{title:28}{min(times):6.2f}")
