"""The native backend: PyTorch's own recurrent operators, and so cuDNN on a GPU."""

from collections.abc import Callable

import torch
from torch import Tensor

from rnnlab import cells
from rnnlab.backends.base import RecurrentStack
from rnnlab.backends.packing import PackedLayout, TokenLookup, to_dense
from rnnlab.backends.reference import ReferenceBackend, run_stack

TORCH_MODES = {cells.tanh: "RNN_TANH", cells.relu: "RNN_RELU", cells.gru: "GRU", cells.lstm: "LSTM"}


class NativeBackend(ReferenceBackend):
    """Runs one layer per call: cuDNN's dropout between layers has a random state that no checkpoint can store."""

    name = "native"
    materializes_one_hot = True

    def get_unsupported_reason(self, cell: cells.Cell) -> str | None:
        return None if cell in TORCH_MODES else "torch.nn has only tanh, relu, gru and lstm, with no recurrent dropout"

    def prepare_weights(self, stack: RecurrentStack) -> None:
        """Move each layer's weights into one buffer, which cuDNN would otherwise assemble at every call."""
        if stack.cell not in TORCH_MODES or not stack.weights[0].weight_ih.is_cuda:
            return
        for layer_index in range(stack.layer_count):
            layer = stack.get_layer(layer_index)
            module = torch.nn.RNNBase(
                TORCH_MODES[stack.cell],
                input_size=layer.weights[0].weight_ih.shape[1],
                hidden_size=stack.hidden_size,
                bidirectional=stack.direction_count == 2,
                device="meta",
            )
            for name, weight in zip(dict(module.named_parameters()), _flatten_weights(layer), strict=True):
                setattr(module, name, weight)
            module.flatten_parameters()

    def run_recurrent(
        self,
        stack: RecurrentStack,
        inputs: Tensor | TokenLookup,
        layout: PackedLayout,
        initial_state: Tensor | None = None,
        return_outputs: bool = True,
    ) -> tuple[Tensor, Tensor]:
        if stack.cell not in TORCH_MODES:
            return super().run_recurrent(stack, inputs, layout, initial_state)
        return run_stack(stack, inputs, layout, initial_state, run_layer=_run_layer)


def _flatten_weights(layer: RecurrentStack) -> list[Tensor]:
    return [tensor for weights in layer.weights for tensor in weights if tensor is not None]


def _run_layer(
    layer: RecurrentStack, inputs: Tensor | TokenLookup, layout: PackedLayout, initial_state: Tensor | None
) -> tuple[Tensor, Tensor]:
    x = to_dense(inputs)
    if x.is_cpu and torch.is_autocast_enabled("cpu"):
        x = x.bfloat16()  # only then does torch check that this processor has oneDNN's bfloat16 kernels
    if initial_state is None:
        initial_state = x.new_zeros(layer.direction_count, layer.cell.states, layout.batch_size, layer.hidden_size)
    state = [tensor.contiguous() for tensor in initial_state.unbind(1)]
    operator: Callable[..., tuple[Tensor, ...]] = getattr(torch, TORCH_MODES[layer.cell].lower())
    arguments = {
        "hx": state if layer.cell.states > 1 else state[0],
        "params": _flatten_weights(layer),
        "has_biases": layer.weights[0].bias_ih is not None,
        "num_layers": 1,
        "dropout": 0.0,
        "train": torch.is_grad_enabled(),  # otherwise cuDNN keeps nothing for a backward pass
        "bidirectional": layer.direction_count == 2,
    }
    if layout.is_dense:
        padded, *final_state = operator(layout.pad(x), **arguments, batch_first=False)
        return layout.unpad(padded), torch.stack(final_state, 1)
    outputs, *final_state = operator(x, torch.from_numpy(layout.batch_sizes), **arguments)
    return outputs, torch.stack(final_state, 1)
