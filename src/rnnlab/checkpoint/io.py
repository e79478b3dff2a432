"""Store tensors and JSON in one safetensors file. Loading one runs no code."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from rnnlab.checkpoint.migrations import migrate_contents
from rnnlab.checkpoint.schema import FORMAT_VERSION, Checkpoint, TrainerState, TrainingSnapshot
from rnnlab.errors import InputError
from rnnlab.utils.filesystem import replace_atomically
from rnnlab.utils.typing import JsonObject

_WEIGHTS_PREFIX = "model/"
_REFIT_PREFIX = "refit/"
_OPTIMIZER_PREFIX = "training/optimizer/"
_RANK_PREFIX = "training/{rank}/"


def save_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    """Write `checkpoint` to `path` atomically."""
    document: JsonObject = {
        "config": checkpoint.config,
        "preprocessor": checkpoint.preprocessor,
        "fingerprints": checkpoint.fingerprints,
        "cell_fingerprint": checkpoint.cell_fingerprint,
        "training": None,
    }
    groups = {_WEIGHTS_PREFIX: checkpoint.weights, _REFIT_PREFIX: checkpoint.refit_weights}
    if training := checkpoint.training:
        document["training"] = _encode_training(training)
        groups[_OPTIMIZER_PREFIX] = training.optimizer
        groups |= {_RANK_PREFIX.format(rank=rank): state for rank, state in enumerate(training.rank_states)}
    tensors = {
        prefix + name: tensor.detach().cpu().contiguous()
        for prefix, group in groups.items()
        for name, tensor in group.items()
    }
    text = json.dumps(document)
    metadata = {"format_version": str(FORMAT_VERSION), "rnnlab": text, "crc32": _compute_checksum(text, tensors)}
    with replace_atomically(path) as partial_path:
        partial_path.write_bytes(safetensors.torch.save(tensors, metadata))


def load_checkpoint(path: Path) -> Checkpoint:
    """Read the checkpoint at `path`, of any format up to the current one."""
    try:
        metadata, tensors = _read_file(path)
        document = json.loads(metadata["rnnlab"])
        migrate_contents(int(metadata["format_version"]), document, tensors)
        return Checkpoint(
            config=document["config"],
            preprocessor=document["preprocessor"],
            fingerprints=document["fingerprints"],
            weights=_select_group(tensors, _WEIGHTS_PREFIX),
            cell_fingerprint=document["cell_fingerprint"],
            refit_weights=_select_group(tensors, _REFIT_PREFIX),
            training=_decode_training(document["training"], tensors) if document["training"] else None,
        )
    except (safetensors.SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is corrupt, or is not a checkpoint ({error}). Copy it again, or use another from its run."
        ) from error


def _read_file(path: Path) -> tuple[dict[str, str], dict[str, Tensor]]:
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
        if "rnnlab" not in metadata:
            raise InputError(f"{path} was not written by rnnlab. Give ckpt= a run's best.safetensors.")
        if int(metadata["format_version"]) > FORMAT_VERSION:
            raise InputError(f"{path} has format {metadata['format_version']}, from a newer rnnlab. Upgrade rnnlab.")
        # Copies, as Windows can't replace a file while a tensor maps it.
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    if metadata["crc32"] != _compute_checksum(metadata["rnnlab"], tensors):
        raise ValueError("checksum mismatch")
    return metadata, tensors


def _encode_training(training: TrainingSnapshot) -> JsonObject:
    state = training.state
    return {
        "step": state.step,
        "skipped_steps": state.skipped_steps,
        "history": state.history,
        "best_epoch": state.best_epoch,
        "epochs_without_improvement": state.epochs_without_improvement,
        "batch_index": state.batch_index,
        "target_count": state.target_count,
        "grad_norm_sum": float(state.grad_norm_sum),
        "seconds": state.seconds,
        "loss_totals": state.loss_totals,
        "thread_count": training.thread_count,
        "world_size": len(training.rank_states),
    }


def _decode_training(stored: JsonObject, tensors: Mapping[str, Tensor]) -> TrainingSnapshot:
    state = TrainerState(
        step=stored["step"],
        skipped_steps=stored["skipped_steps"],
        history=stored["history"],
        best_epoch=stored["best_epoch"],
        epochs_without_improvement=stored["epochs_without_improvement"],
        batch_index=stored["batch_index"],
        target_count=stored["target_count"],
        grad_norm_sum=stored["grad_norm_sum"],
        seconds=stored["seconds"],
        loss_totals=stored["loss_totals"],
    )
    rank_states = [_select_group(tensors, _RANK_PREFIX.format(rank=rank)) for rank in range(stored["world_size"])]
    return TrainingSnapshot(state, _select_group(tensors, _OPTIMIZER_PREFIX), rank_states, stored["thread_count"])


def _select_group(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _compute_checksum(text: str, tensors: Mapping[str, Tensor]) -> str:
    checksum = zlib.crc32(text.encode())
    for name in sorted(tensors):
        if tensors[name].numel():
            checksum = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, checksum)
    return f"{checksum:08x}"
