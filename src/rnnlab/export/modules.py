"""Input layers, heads and pooling as ONNX operators, for any batch size and length."""

import functools

import numpy as np
import torch

from rnnlab.errors import InputError
from rnnlab.export.graph import FLOAT, GraphBuilder
from rnnlab.models.convolutions import ConvolutionalEmbedding, ConvolutionBlock
from rnnlab.models.embeddings import FeatureEmbedding, TokenEmbedding
from rnnlab.models.layers import Dropout


@functools.singledispatch
def add_input_layer(layer: torch.nn.Module, graph: GraphBuilder, x: str, lengths: str) -> tuple[str, str]:
    """Apply `layer` to `x`, (batch, time, ...). Return (batch, time, size) and the lengths, which may have changed."""
    return add_module(layer, graph, x), lengths


@add_input_layer.register
def _add_token_embedding(layer: TokenEmbedding, graph: GraphBuilder, x: str, lengths: str) -> tuple[str, str]:
    if layer.embedding is None:
        return graph.OneHot(x, layer.vocabulary_size, [0.0, 1.0]), lengths
    ids = graph.Reshape(x, [0, 0, -1])  # a token may have several ids, whose embeddings are summed
    return graph.ReduceSum(graph.Gather(layer.embedding.weight, ids), [2], keepdims=0), lengths


@add_input_layer.register
def _add_convolutions(layer: ConvolutionalEmbedding, graph: GraphBuilder, x: str, lengths: str) -> tuple[str, str]:
    x = graph.Mul(graph.Sub(x, layer.center), layer.scale)
    previous = graph.Gather(x, graph.Max(graph.Sub(graph.add_indices(x, 1), 1), 0), axis=1)
    x = graph.Concat(x, graph.Mul(graph.Sub(x, previous), layer.difference_scale), axis=2)
    for block in layer.blocks:
        assert isinstance(block, ConvolutionBlock)
        norm = block.norm
        assert norm.running_mean is not None and norm.running_var is not None
        x = graph.Transpose(graph.Where(add_step_mask(graph, x, lengths), x, 0.0), perm=[0, 2, 1])
        x = graph.Conv(x, block.convolution.weight, strides=[block.stride], pads=list(block.padding))
        x = graph.BatchNormalization(x, norm.weight, norm.bias, norm.running_mean, norm.running_var, epsilon=norm.eps)
        x = graph.Transpose(graph.Relu(x), perm=[0, 2, 1])
        lengths = graph.Div(graph.Add(lengths, block.stride - 1), block.stride)
    return x, lengths


@functools.singledispatch
def add_module(module: torch.nn.Module, graph: GraphBuilder, x: str) -> str:
    """Apply `module`, in evaluation mode, to the last axis of `x`."""
    raise InputError(f"A model with a {type(module).__name__} can't be exported. Use rnnlab.load or `rnnlab serve`.")


@add_module.register
def _add_feature_embedding(module: FeatureEmbedding, graph: GraphBuilder, x: str) -> str:
    x = graph.Mul(graph.Sub(x, module.center), module.scale)
    return x if module.projection is None else graph.Relu(add_module(module.projection, graph, x))


@add_module.register
def _add_sequential(module: torch.nn.Sequential, graph: GraphBuilder, x: str) -> str:
    for child in module:
        x = add_module(child, graph, x)
    return x


@add_module.register
def _add_linear(module: torch.nn.Linear, graph: GraphBuilder, x: str) -> str:
    return add_affine(graph, x, module.weight, module.bias)


@add_module.register
def _add_layer_norm(module: torch.nn.LayerNorm, graph: GraphBuilder, x: str) -> str:
    return graph.LayerNormalization(x, module.weight, module.bias, epsilon=module.eps)


@add_module.register
def _add_relu(module: torch.nn.ReLU, graph: GraphBuilder, x: str) -> str:
    return graph.Relu(x)


@add_module.register
def _skip_dropout(module: Dropout, graph: GraphBuilder, x: str) -> str:
    return x


def add_affine(graph: GraphBuilder, x: str, weight: torch.Tensor, bias: torch.Tensor | None) -> str:
    """Return `x @ weight.T + bias`."""
    product = graph.MatMul(x, graph.Transpose(weight))
    return product if bias is None else graph.Add(product, bias)


def add_step_mask(graph: GraphBuilder, x: str, lengths: str) -> str:
    """Return whether each step of `x`, (batch, time, ...), is within its sequence: (batch, time, 1)."""
    return graph.Unsqueeze(graph.Less(graph.add_indices(x, 1), graph.Unsqueeze(lengths, [1])), [2])


def add_pooling(graph: GraphBuilder, mode: str, x: str, lengths: str) -> str:
    """Reduce `x`, (batch, time, size), over each sequence's steps, as `Backend.pool` does."""
    if mode == "mean_max":
        return graph.Concat(add_pooling(graph, "mean", x, lengths), add_pooling(graph, "max", x, lengths), axis=1)
    mask = add_step_mask(graph, x, lengths)
    if mode == "max":
        return graph.ReduceMax(graph.Where(mask, x, -np.inf), axes=[1], keepdims=0)
    total = graph.ReduceSum(graph.Where(mask, x, 0.0), [1], keepdims=0)
    return total if mode == "sum" else graph.Div(total, graph.Cast(graph.Unsqueeze(lengths, [1]), to=FLOAT))
