"""Compiling, caching and launching kernels, and allocating their buffers."""
