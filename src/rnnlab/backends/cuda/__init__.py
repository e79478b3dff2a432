"""The fused engine on CUDA: Triton kernels generated from a traced cell, and steps replayed as CUDA graphs."""
