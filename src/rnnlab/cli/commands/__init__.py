"""The commands' handlers, which `rnnlab.cli.registry` names. Each takes the arguments and returns the exit status."""
