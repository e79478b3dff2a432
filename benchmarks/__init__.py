"""Benchmarks of rnnlab beside its peers. docs/benchmarks.md describes each section."""
