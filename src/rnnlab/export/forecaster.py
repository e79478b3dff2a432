"""The `Forecaster` network as ONNX operators, in the order of its `compute_features` and `forward`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rnnlab.export.graph import GraphBuilder
from rnnlab.export.modules import add_module
from rnnlab.export.recurrent import add_recurrent_layers
from rnnlab.models import forecaster
from rnnlab.models.forecaster import Forecaster

_END = np.iinfo(np.int64).max


class InputNames(NamedTuple):
    """The fields of `WindowInputs`, with None for one that has no features."""

    values: str
    is_observed: str
    covariates: str | None
    calendar: str | None
    static: str
    regression: str | None


def add_forecaster(graph: GraphBuilder, model: Forecaster, inputs: InputNames) -> tuple[str, str, str]:
    """Return the normalized median, lower bound and upper bound, each (batch, horizon)."""
    patches, corrections, step_features, naive_forecast, scale = _add_features(graph, model, inputs)
    patch_count = len(model.source_steps) // model.encoder.patch_size
    lengths = graph.Expand([patch_count], graph.Shape(patches, end=1))
    states, _ = add_recurrent_layers(graph, model.recurrent, add_module(model.input, graph, patches), lengths)
    outputs = add_module(model.head, graph, graph.Slice(states, [-model.future_patch_count], [_END], [1]))
    direct, mixing_weights, context = graph.add_node("Split", [outputs, model.head_sizes], 3, axis=2)

    step_count = len(model.lag_steps)
    step_patches = np.arange(step_count, dtype=np.int64) // model.encoder.patch_size
    hidden = add_module(model.step_input, graph, step_features)
    hidden = graph.Sum(hidden, graph.Gather(context, step_patches, axis=1), model.step_positions)
    steps = graph.Add(add_module(model.decoder, graph, hidden), graph.Reshape(direct, [0, step_count, -1]))
    mixture = graph.ReduceSum(
        graph.Mul(corrections, graph.Gather(mixing_weights, step_patches, axis=1)), [2], keepdims=0
    )
    change, lower_width, upper_width = (graph.Gather(steps, index, axis=2) for index in range(3))
    median = graph.Add(naive_forecast, graph.Mul(scale, graph.Add(change, graph.Mul(mixture, forecaster.MIXING_GAIN))))
    lower_distance, upper_distance = (
        graph.Mul(scale, graph.Softplus(graph.Add(width, forecaster.WIDTH_OFFSET)))
        for width in (lower_width, upper_width)
    )
    median, lower, upper = (
        graph.Slice(quantile, [0], [model.encoder.horizon], [1])
        for quantile in (median, graph.Sub(median, lower_distance), graph.Add(median, upper_distance))
    )
    return median, lower, upper


def _add_features(graph: GraphBuilder, model: Forecaster, inputs: InputNames) -> tuple[str, str, str, str, str]:
    """Return the fields of `Features`."""
    context_size, patch_size = model.encoder.context_size, model.encoder.patch_size
    step_count = len(model.lag_steps)
    patch_count = len(model.source_steps) // patch_size
    history_steps, previous_steps = model.source_steps[:context_size], model.previous_steps[:context_size]

    def select(tensor: str, steps: ArrayLike) -> str:
        return graph.Gather(tensor, np.asarray(steps, np.int64), axis=1)

    def select_future(tensor: str) -> str:
        return graph.Slice(tensor, [context_size], [_END], [1])

    def compress(tensor: str) -> str:
        return graph.Div(tensor, graph.Sqrt(graph.Add(graph.Div(graph.Abs(tensor), 2.0), 1.0)))

    def sum_with_prior(tensor: str) -> str:
        return graph.Add(graph.ReduceSum(tensor, [1]), forecaster.DIFFERENCE_PRIOR)

    values = select(inputs.values, model.source_steps)
    naive_forecast = select_future(values)
    is_observed = select(inputs.is_observed, history_steps)
    has_pair = graph.Mul(is_observed, select(inputs.is_observed, previous_steps))
    has_pair = graph.Mul(has_pair, (previous_steps < history_steps).float())
    differences = graph.Sub(select(inputs.values, history_steps), select(inputs.values, previous_steps))
    differences = graph.Mul(has_pair, differences)
    scale = graph.Div(sum_with_prior(graph.Abs(differences)), sum_with_prior(has_pair))
    differences = graph.Div(differences, scale)
    persistence = graph.Relu(graph.Sub(1.0, graph.Mul(graph.Mul(scale, scale), 0.5 * (model.encoder.season == 1))))
    naive_forecast = graph.Mul(persistence, naive_forecast)
    future_steps = model.covariate_steps[context_size:] - model.encoder.window
    if inputs.regression:
        regression = graph.Mul(graph.Sub(1.0, persistence), select(inputs.regression, future_steps))
        naive_forecast = graph.Add(naive_forecast, regression)

    last_patch_mean = graph.ReduceMean(select(differences, range(-patch_size, 0)), axes=[1])
    step_corrections = [
        *(graph.Expand(trend, [1, step_count]) for trend in (select(differences, [-1]), last_patch_mean)),
        graph.Div(graph.Neg(naive_forecast), graph.Add(scale, 1.0)),
    ]
    corrections = [graph.Unsqueeze(correction, [2]) for correction in step_corrections]
    if model.lag_steps.numel():
        lags = graph.Sub(select(inputs.values, model.lag_steps), graph.Unsqueeze(naive_forecast, [2]))
        corrections.insert(0, graph.Div(lags, graph.Unsqueeze(scale, [2])))
    history_channels = (graph.Pad(channel, [0, 0, 0, step_count]) for channel in (compress(differences), is_observed))
    channels = [compress(values), *history_channels]
    step_features = []
    if inputs.covariates:
        covariates = select(inputs.covariates, model.covariate_steps)
        center = graph.ReduceMean(select(covariates, range(context_size)), axes=[1])
        levels = graph.Sub(covariates, center)
        covariate_scale = graph.ReduceMean(graph.Abs(select(levels, range(context_size))), axes=[1])
        covariate_scale = graph.Add(covariate_scale, forecaster.COVARIATE_SCALE_FLOOR)
        levels = graph.Div(levels, covariate_scale)
        previous_levels = graph.Div(graph.Sub(select(inputs.covariates, model.previous_steps), center), covariate_scale)
        changes = graph.Sub(levels, graph.Mul(graph.Unsqueeze(persistence, [2]), previous_levels))
        corrections.append(select_future(changes))
        step_features += [select_future(levels), select_future(covariates)]
        channels += [levels, changes]
    patches = [graph.Reshape(channel, [0, patch_count, -1]) for channel in channels]
    if inputs.calendar:
        calendar = select(inputs.calendar, future_steps)
        step_features.append(calendar)
        patch_calendar = select(calendar, range(0, step_count, patch_size))
        patches.append(graph.Pad(patch_calendar, [0, context_size // patch_size, 0, 0, 0, 0]))
    constants = graph.Concat(inputs.static, graph.Div(graph.Log(scale), 3.0), axis=1)
    patches.append(graph.Expand(graph.Unsqueeze(constants, [1]), [1, patch_count, 1]))
    all_corrections = graph.Concat(*corrections, axis=2)
    all_step_features = graph.Concat(compress(all_corrections), *step_features, axis=2)
    return graph.Concat(*patches, axis=2), all_corrections, all_step_features, naive_forecast, scale
