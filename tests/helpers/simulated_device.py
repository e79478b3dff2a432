"""An accelerator simulated on the CPU, to find tensors on the wrong device without a GPU."""

import torch
from torch import Tensor
from torch.nn import Parameter
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device("meta")  # only its name is used: the tensors keep their values, on the CPU
_CPU = torch.device("cpu")

_ACCEPTS_HOST_OPERANDS = ("copy_", "__deepcopy__", "_has_compatible_shallow_copy_type", "view_as", "expand_as")
_RECURRENT_OPERATORS = ("rnn_tanh", "rnn_relu", "gru", "lstm")
_copy_unmarked_parameter = Parameter.__deepcopy__


def _is_on_device(value):
    return isinstance(value, Tensor) and vars(value).get("is_on_device", False)


def _copy_parameter(parameter, memo):
    result = _copy_unmarked_parameter(parameter, memo)
    result.is_on_device = _is_on_device(parameter)
    return result


def _find_tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def _get_operands(name, args, kwargs):
    """Return the tensors of a call that CUDA requires on one device."""
    if name in _ACCEPTS_HOST_OPERANDS:
        return [args[0]]
    if name in ("__getitem__", "__setitem__") and _is_on_device(args[0]):  # the indices may be on the host
        has_advanced_index = _find_tensors(args[1]) or isinstance(args[1], list)
        return _find_tensors(args[0], args[2:] if has_advanced_index else ())
    if name in _RECURRENT_OPERATORS:
        assert not any(map(_is_on_device, args[1:])), "batch_sizes must be on the host"
        return _find_tensors(args[0], kwargs)
    if name == "__setitem__" and not _find_tensors(args[1]):
        return [args[0]]
    return _find_tensors(args, kwargs)


class SimulatedDevice(TorchFunctionMode):
    """Marks the tensors that are created on or moved to `DEVICE`, and raises where CUDA would."""

    def __enter__(self):
        Parameter.__deepcopy__ = _copy_parameter  # torch's own bypasses `__torch_function__`, and drops the mark
        return super().__enter__()

    def __exit__(self, *exception_info):
        Parameter.__deepcopy__ = _copy_unmarked_parameter
        return super().__exit__(*exception_info)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        is_attribute = function.__name__ in ("__get__", "__set__")
        name = function.__self__.__name__ if is_attribute else function.__name__
        if name in ("to", "cpu"):
            return _move_tensor(*args, **kwargs) if name == "to" else _move_tensor(args[0], _CPU)
        if function.__name__ == "__set__":
            if name == "data":
                args[0].is_on_device = _is_on_device(args[1])
            return function(*args)
        if args and _is_on_device(args[0]):
            if name in ("device", "is_cpu"):
                return DEVICE if name == "device" else False
            if name in ("numpy", "__array__") and not kwargs.get("force"):
                raise TypeError("can't convert a tensor on the device to NumPy")

        operands = _get_operands(name, args, kwargs)
        is_on_device = any(map(_is_on_device, operands))
        if is_on_device and any(tensor.dim() and not _is_on_device(tensor) for tensor in operands):
            raise RuntimeError(f"{name}: expected all tensors on one device")
        if kwargs.get("device") is not None:
            is_on_device = torch.device(kwargs["device"]) == DEVICE
            kwargs["device"] = _CPU
        result = function(*args, **kwargs)
        if is_on_device:
            for tensor in _find_tensors(result):
                tensor.is_on_device = True
        return result


def _move_tensor(tensor, *args, **kwargs):
    """Do what `Tensor.to` does."""
    device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
    is_on_device = _is_on_device(tensor) if device is None else device == DEVICE
    result = tensor.to(dtype or tensor.dtype, copy=is_on_device != _is_on_device(tensor))
    result.is_on_device = is_on_device
    return result
