"""Record a model's hidden states and input gradients on one input."""

from pathlib import Path

import torch
from torch import Tensor

from rnnlab.backends.packing import TokenLookup, to_dense
from rnnlab.config.schema import Config
from rnnlab.errors import InputError
from rnnlab.inference.activations import record_activations
from rnnlab.models.recurrent import RecurrentLayers
from rnnlab.reporting import page
from rnnlab.reporting.figures import Figure
from rnnlab.reporting.inspection_figures import LayerView, create_gradient_figures
from rnnlab.reporting.redaction import PathRedactor
from rnnlab.tasks.base import AnyTask
from rnnlab.tasks.results import Probe
from rnnlab.utils.formatting import truncate_text

_MAX_TEXT_LENGTH = 20_000


def inspect_model(task: AnyTask, model: torch.nn.Module, input: object) -> list[Figure]:
    """Return figures of the predictions, the top layer's states and gates, and the gradients on `input`."""
    if isinstance(input, str) and len(input) > _MAX_TEXT_LENGTH:
        raise InputError(
            f"The input has {len(input):,} characters, and inspect shows up to {_MAX_TEXT_LENGTH:,}. Shorten it."
        )
    recurrent = next(module for module in model.modules() if isinstance(module, RecurrentLayers))
    probe = task.probe(model, input)
    inputs, gradient = _compute_input_gradient(recurrent, probe)
    activations = record_activations(recurrent, inputs)
    layers = recurrent.layers
    unit_names = [f"{unit}{suffix}" for suffix in ("", " reverse") for unit in range(1, layers.hidden_size + 1)]
    layer_view = LayerView(f"layer {layers.num_layers} of {layers.num_layers}", unit_names, probe.step_names)
    return [
        *probe.figures,
        *layer_view.create_figures(activations.states, activations.gates),
        *create_gradient_figures(gradient.cpu().double().norm(dim=1).tolist(), probe.step_names),
    ]


def _compute_input_gradient(recurrent: RecurrentLayers, probe: Probe) -> tuple[Tensor, Tensor]:
    """Return the input of `recurrent`, (step_count, input_size), and the gradient of the probe's output for it."""
    recorded_inputs = []

    def record_input(_: torch.nn.Module, arguments: tuple[Tensor | TokenLookup, ...]) -> tuple[object, ...]:
        inputs = to_dense(arguments[0])
        recorded_inputs.append(inputs.detach().requires_grad_())
        return recorded_inputs[0], *arguments[1:]

    with (
        recurrent.register_forward_pre_hook(record_input),
        torch.enable_grad(),
        torch.backends.cudnn.flags(enabled=False),  # cuDNN has no backward pass in evaluation mode
    ):
        (gradient,) = torch.autograd.grad(probe.compute_output(), recorded_inputs[0])
    return recorded_inputs[0], gradient


def write_inspection_page(path: Path, config: Config, input: object, figures: list[Figure]) -> None:
    """Write the `figures` of `inspect_model` as an HTML page."""
    subtitle = PathRedactor([config.model.cell])(config.model.summary)
    if isinstance(input, str):
        subtitle += f", reading: {truncate_text(input, 400)}"
    page.write_page(path, f"Inside the {config.task.name} model", subtitle, figures)
