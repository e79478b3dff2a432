"""Differentiable operations: each records its kernel calls in a plan, and checks the sizes that they trust."""
