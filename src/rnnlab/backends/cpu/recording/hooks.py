"""Detect torch's module hooks, which a recorded plan would not call."""

import torch.nn.modules.module
from torch.nn import Module

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_GLOBAL_HOOKS = [getattr(torch.nn.modules.module, f"_global{name}") for name in _HOOKS]


def has_module_hooks(model: Module) -> bool:
    """Return whether `model` or one of its submodules has a hook."""
    return any(getattr(module, name) for module in model.modules() for name in _HOOKS)


def has_global_hooks() -> bool:
    """Return whether a hook is registered for all modules."""
    return any(_GLOBAL_HOOKS)
