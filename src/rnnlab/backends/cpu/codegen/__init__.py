"""Generating LLVM IR from Python."""
