"""File system, memory limit and progress utilities."""
