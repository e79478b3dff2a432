"""Run the sections that are named as arguments, or all of them."""

import importlib
import sys

SECTIONS = (
    "steps",
    "memory",
    "contention",
    "layers",
    "cells",
    "latency",
    "kinds",
    "processes",
    "scale",
    "commands",
    "serve",
    "gpu",
)


def main(names):
    if names[:1] == ["tuning"]:  # it takes half an hour and options of its own, so it runs only alone
        importlib.import_module("benchmarks.tuning").main(names[1:])
        return
    if unknown_names := [name for name in names if name not in SECTIONS]:
        sys.exit(f"Unknown section {unknown_names[0]}. Choose from: {', '.join(SECTIONS)}; or tuning alone")
    for name in names or SECTIONS:
        section = importlib.import_module(f"benchmarks.{name}")
        print(f"\n== {name}: {section.__doc__}", flush=True)
        section.main()


if __name__ == "__main__":
    main(sys.argv[1:])
