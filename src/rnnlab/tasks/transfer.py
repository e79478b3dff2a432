"""Start a run from the checkpoint `model.init_from`: its architecture, its vocabulary and its weights."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace

import torch
from torch import Tensor

from rnnlab.checkpoint.io import load_checkpoint
from rnnlab.checkpoint.restore import require_unchanged_cell
from rnnlab.checkpoint.schema import Checkpoint
from rnnlab.config.keys import create_section, flatten_values
from rnnlab.config.overrides import format_override_value
from rnnlab.config.schema import BUILT_IN_CELLS, Config, require_named_cell
from rnnlab.config.validation import validate_config
from rnnlab.data.preprocessing.base import Splits, load_schema
from rnnlab.data.schema import DataSchema
from rnnlab.data.seen_inputs import SeenInputs
from rnnlab.errors import InputError
from rnnlab.models.classifier import Classifier
from rnnlab.runs.discovery import find_checkpoint
from rnnlab.utils.formatting import list_items
from rnnlab.utils.typing import JsonObject

# The keys that define the input layer and the recurrent layers, and those that only a task of the same kind shares.
_ENCODER_KEYS = (
    *("task.tokens", "task.lowercase", "task.whitespace", "task.scan", "model.pretrained", "model.embedding"),
    *("model.hidden", "model.layers", "model.bidirectional", "model.residual", "model.convolutions", "model.stride"),
)
_HEAD_KEYS = (
    "model.spelling",
    "model.trigrams",
    "model.bigrams",
    "model.pooling",
    "model.head",
    "model.tie_embeddings",
)
_EMBEDDING = "input.embedding.weight"
_OUTPUT_WEIGHT = "head.output.weight"
_OUTPUT_BIAS = "head.output.bias"

logger = logging.getLogger(__name__)


def load_source(config: Config) -> Checkpoint:
    """Return the checkpoint that `model.init_from` names."""
    checkpoint = load_checkpoint(find_checkpoint(str(config.model.init_from)))
    if "input" not in checkpoint.preprocessor:
        raise InputError(f"model.init_from={config.model.init_from} is a forecaster, whose weights fit no other task.")
    return checkpoint


def inherit_architecture(config: Config, typed_keys: Collection[str] = ()) -> Config:
    """Return `config` with the architecture of `model.init_from`, if that is set. No typed key may contradict it."""
    if not config.model.init_from:
        return config
    checkpoint = load_source(config)
    source = create_section(Config, flatten_values(Config, checkpoint.config)).to_flat_dict()
    names = (*_ENCODER_KEYS, *_HEAD_KEYS) if source["task.kind"] == config.task.kind else _ENCODER_KEYS
    values = {name: source[name] for name in names} | {"model.vectors": None, "model.parameter_budget": None}
    if source["model.cell"] in BUILT_IN_CELLS:
        values["model.cell"] = source["model.cell"]
    else:
        require_named_cell(str(source["model.cell"]), config.model.cell)
        require_unchanged_cell(checkpoint, config)
    if values["model.pretrained"] and config.model.pretrained:  # the checkpoint has only the name's last part
        del values["model.pretrained"]
    requested = config.to_flat_dict()
    for name in typed_keys:
        if name in values and requested[name] != values[name]:
            raise InputError(
                f"{name}={format_override_value(requested[name])} contradicts model.init_from, whose model has "
                f"{name}={format_override_value(values[name])}. Remove one of the two."
            )
    recipe = {name: text for name, text in (config.numeric_recipe or {}).items() if name not in values}
    if not values["model.convolutions"]:
        recipe.pop("model.augmentation", None)
    config = config.with_values({**values, "numeric_recipe": recipe or None})
    validate_config(config)
    return config


def add_inherited_preprocessor(config: Config, splits: Splits) -> Splits:
    """Return `splits` with the preprocessor of `model.init_from`, whose inputs must have the same type."""
    stored = load_source(config).preprocessor
    has_texts = isinstance(splits.train.inputs[0], str)
    if has_texts != ("vocabulary" in stored["input"]):
        raise InputError(
            f"model.init_from={config.model.init_from} reads {'numbers' if has_texts else 'text'}, and this data has "
            f"{'text' if has_texts else 'numbers'}. Start from a model of the same input type."
        )
    if not has_texts:
        _require_same_feature_order(_list_feature_names(load_schema(stored)), _list_feature_names(splits.schema))
    return replace(splits, inherited=stored)


def _list_feature_names(schema: DataSchema | None) -> list[str]:
    """Return the name of each feature's column, or in a wide table the name that the steps of a channel share."""
    if schema is None or not schema.has_header:
        return []
    names = [name.casefold() for name in schema.inputs]
    if schema.input_layout != "wide":
        return names
    from rnnlab.data.detection.sequences import get_stem  # it imports PyArrow

    return [get_stem(name) or name for name in names[:: len(names) // schema.channel_count]]


def _require_same_feature_order(old_names: list[str], new_names: list[str]) -> None:
    if any(name in old_names and old_names.index(name) != new_names.index(name) for name in new_names):
        raise InputError(
            f"model.init_from reads the features {list_items(old_names, 20)}, and this data has them in another "
            f"order: {list_items(new_names, 20)}. List the columns in the model's order with task.input=."
        )


def remove_inherited_inputs(splits: Splits, inherited_inputs: SeenInputs) -> Splits:
    """Return `splits` without the validation and test examples that the source was trained on."""
    held_out = {}
    for name in ("val", "test"):
        examples = splits.by_name[name]
        held_out[name] = inherited_inputs.select_unseen(examples)
        seen_count = len(examples) - len(held_out[name])
        summary = f"model.init_from was trained on {seen_count:,} of the {len(examples):,} {name} inputs"
        if seen_count and not len(held_out[name]):
            raise InputError(f"{summary}, so none is left to score. Give new rows as task.{name}_path.")
        if seen_count:
            logger.warning(f"{summary}, which are therefore not scored.")
    return replace(splits, val=held_out["val"], test=held_out["test"])


def transfer_svm(model: torch.nn.Module, source: Checkpoint, preprocessor: JsonObject) -> None:
    """Give the unfitted SVM of `model` the features of the source's, and its weights for the classes that both have."""
    if not (isinstance(model, Classifier) and model.ngrams and "ngrams.weights" in source.weights):
        return
    svm = model.ngrams
    new_ids, old_ids = _match_labels(preprocessor, source.preprocessor)
    for name in (*svm.data_sized_buffers, "bias"):
        tensor = source.weights[f"ngrams.{name}"]
        if name in ("weights", "vector_weights", "bias"):
            old_tensor = tensor
            tensor = old_tensor.new_zeros(*old_tensor.shape[:-1], len(preprocessor["labels"]))
            tensor[..., new_ids] = old_tensor[..., old_ids]
        setattr(svm, name, tensor)


def lacks_svm_vectors(model: torch.nn.Module) -> bool:
    """Return whether `model` has an SVM that got no pretrained vectors, because the source has no SVM."""
    return isinstance(model, Classifier) and model.ngrams is not None and not len(model.ngrams.vectors)


def transfer_network(model: torch.nn.Module, source: Checkpoint, config: Config, preprocessor: JsonObject) -> None:
    """Copy the source's weights into `model`. New tokens, new classes and another kind's head keep their own."""
    is_same_kind = source.config["task"]["kind"] == config.task.kind
    skipped_prefixes = ("ngrams.",) if is_same_kind else ("ngrams.", "head.")
    weights = {name: tensor for name, tensor in source.weights.items() if not name.startswith(skipped_prefixes)}
    targets = model.state_dict()
    if _OUTPUT_WEIGHT in weights and _OUTPUT_WEIGHT in targets:
        weights |= _adapt_output_layer(targets, source, preprocessor)
    if "bigrams" in source.preprocessor["input"]:
        weights[_EMBEDDING] = _move_bigram_rows(targets[_EMBEDDING], source, preprocessor)
    parameter_names = {name for name, _ in model.named_parameters()}
    copied_count = 0
    for name in weights.keys() & targets.keys():
        # New tokens follow the inherited ones, so a tensor that grew with the vocabulary keeps its leading block.
        block = tuple(slice(min(sizes)) for sizes in zip(weights[name].shape, targets[name].shape, strict=True))
        targets[name][block] = weights[name][block]
        copied_count += name in parameter_names
    logger.info(f"model.init_from initializes {copied_count} of {len(parameter_names)} weight tensors.")


def _move_bigram_rows(embedding: Tensor, source: Checkpoint, preprocessor: JsonObject) -> Tensor:
    """Return `embedding` with the source's rows: its tokens' first and, if there are bigrams, its bigrams' last."""
    old_input = source.preprocessor["input"]
    token_rows, bigram_rows = source.weights[_EMBEDDING].tensor_split([len(old_input["vocabulary"])])
    embedding = embedding.clone()
    embedding[: len(token_rows)] = token_rows
    if preprocessor["input"].get("bigrams") == old_input["bigrams"]:
        embedding[-len(bigram_rows) :] = bigram_rows
    return embedding


def _adapt_output_layer(
    targets: Mapping[str, Tensor], source: Checkpoint, preprocessor: JsonObject
) -> dict[str, Tensor]:
    """Return the source's output layer for the labels, or in the standardized units, of the new `preprocessor`."""
    old_layer = {name: source.weights[name] for name in (_OUTPUT_WEIGHT, _OUTPUT_BIAS)}
    new_layer = {name: targets[name].clone() for name in old_layer}
    if "labels" in preprocessor:
        new_ids, old_ids = _match_labels(preprocessor, source.preprocessor)
        for name, tensor in new_layer.items():
            tensor[new_ids] = old_layer[name][old_ids]
        return new_layer
    if "mean" not in preprocessor:
        return old_layer
    if len(old_layer[_OUTPUT_BIAS]) != len(new_layer[_OUTPUT_BIAS]):
        return new_layer
    old_mean, old_std, new_mean, new_std = (
        torch.tensor(stored[key], dtype=torch.float64).reshape(-1)
        for stored in (source.preprocessor, preprocessor)
        for key in ("mean", "spread")
    )
    return {
        _OUTPUT_WEIGHT: old_layer[_OUTPUT_WEIGHT] * (old_std / new_std)[:, None],
        _OUTPUT_BIAS: (old_layer[_OUTPUT_BIAS] * old_std + old_mean - new_mean) / new_std,
    }


def _match_labels(new: JsonObject, old: JsonObject) -> tuple[list[int], list[int]]:
    """Return the class ids, in each of two stored preprocessors, of the labels that both have."""
    old_ids = {label: class_id for class_id, label in enumerate(old["labels"])}
    new_ids = [class_id for class_id, label in enumerate(new["labels"]) if label in old_ids]
    return new_ids, [old_ids[new["labels"][class_id]] for class_id in new_ids]
