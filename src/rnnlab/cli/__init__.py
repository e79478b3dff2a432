"""The command line: a thin layer over `rnnlab.api`, and the only user of rich and tqdm."""
