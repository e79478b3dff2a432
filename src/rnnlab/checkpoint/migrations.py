"""Convert the contents of an older checkpoint to the current format, one named change at a time.

A migration edits the stored JSON document and tensors in place, and depends on no model code.
"""

import re
from collections.abc import Callable

from torch import Tensor

from rnnlab.utils.typing import JsonObject

Tensors = dict[str, Tensor]

# Format 1 stored the optimizer state by position. These are its modules, in the order of `model.parameters()`.
_FORMAT_1_MODULES = (
    "copy_gate",
    "input.embedding",
    "input.projection",
    "recurrent.layers",
    "previous.embedding",
    "decoder.layers",
    "bridge",
    "to_keys",
    "combine",
    "head.norm",
    "head.hidden",
    "head.output",
)
_FORMAT_1_PARAMETERS = ("weight", "bias", "weight_ih", "weight_hh", "bias_ih", "bias_hh")
_FORMAT_1_RANK_TENSORS = {"random": "rng_state", "cuda_random": "cuda_rng_state", "carried": "recurrent_state"}


def _rename_document_keys(document: JsonObject, tensors: Tensors) -> None:
    document["preprocessor"] = document.pop("facts")
    document["fingerprints"] = document.pop("data")
    document["cell_fingerprint"] = None


def _flatten_progress(document: JsonObject, tensors: Tensors) -> None:
    progress = document.pop("progress")
    if not progress:
        document["training"] = None
        return
    state = progress["at"]
    document["training"] = {
        "step": state["step"],
        "skipped_steps": 0,
        "history": [record | {"components": {}, "step_losses": []} for record in state["history"]],
        "best_epoch": state["best_epoch"],
        "epochs_without_improvement": state["waited"],
        "batch_index": state["batch"],
        "target_count": state["targets"],
        "grad_norm_sum": state["norm_sum"],
        "seconds": state["seconds"],
        "loss_totals": [],
        "thread_count": progress["threads"],
        "world_size": progress["processes"],
    }


def _rename_rank_tensors(document: JsonObject, tensors: Tensors) -> None:
    for name in list(tensors):
        prefix, _, last_part = name.rpartition("/")
        if prefix.startswith("training/") and last_part in _FORMAT_1_RANK_TENSORS:
            tensors[f"{prefix}/{_FORMAT_1_RANK_TENSORS[last_part]}"] = tensors.pop(name)


def _rename_ensemble_weights(document: JsonObject, tensors: Tensors) -> None:
    if "model/ngrams.blend" in tensors:
        tensors["model/ngrams.ensemble_weights"] = tensors.pop("model/ngrams.blend")


def _split_optimizer_state_by_name(document: JsonObject, tensors: Tensors) -> None:
    moments = tensors.pop("training/moments", None)  # (2, parameter count)
    if moments is None:
        return
    weights = {name.removeprefix("model/"): tensor for name, tensor in tensors.items() if name.startswith("model/")}
    names = [name for name in weights if name.rpartition(".")[0] in _FORMAT_1_MODULES]
    names.sort(key=_get_format_1_position)
    for name, pair in zip(names, moments.split([weights[name].numel() for name in names], dim=1), strict=True):
        tensors[f"training/optimizer/exp_avg/{name}"] = pair[0].view_as(weights[name])
        tensors[f"training/optimizer/exp_avg_sq/{name}"] = pair[1].view_as(weights[name])


def _get_format_1_position(name: str) -> tuple[int, int, bool, int]:
    """Return the sort key of a parameter such as `recurrent.layers.weight_hh_l1_reverse`."""
    module, _, parameter = name.rpartition(".")
    role, *layer = re.split(r"_l(?=\d)", parameter.removesuffix("_reverse"))
    layer_index = int(layer[0]) if layer else 0
    return _FORMAT_1_MODULES.index(module), layer_index, name.endswith("_reverse"), _FORMAT_1_PARAMETERS.index(role)


# By the format that they convert from.
_MIGRATIONS: dict[int, tuple[Callable[[JsonObject, Tensors], None], ...]] = {
    1: (
        _rename_document_keys,
        _flatten_progress,
        _rename_rank_tensors,
        _rename_ensemble_weights,
        _split_optimizer_state_by_name,
    ),
}


def migrate_contents(format_version: int, document: JsonObject, tensors: Tensors) -> None:
    """Convert `document` and `tensors`, in place, from `format_version` to the current format."""
    for source_version, migrations in _MIGRATIONS.items():
        if source_version >= format_version:
            for migrate in migrations:
                migrate(document, tensors)
