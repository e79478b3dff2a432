"""The fused CPU backend, and the only package that imports llvmlite. See docs/engine.md."""
