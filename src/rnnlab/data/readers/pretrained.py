"""Static token embeddings with their tokenizer, as Model2Vec and Sentence Transformers save them."""

import functools
import re
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor

from rnnlab.errors import InputError
from rnnlab.utils.extras import require_extra
from rnnlab.utils.filesystem import expand_user_path

_TOKENIZER_FILE = "tokenizer.json"
_WEIGHTS_FILE = "model.safetensors"
_SUBDIRECTORIES = ("", "0_StaticEmbedding/")
_TABLE_NAMES = ("embeddings", "embedding.weight")
_TIMEOUT_SECONDS = 30


def read_tokenizer_definition(name: str) -> str:
    """Return the tokenizer.json of the directory or Hugging Face repository `name`."""
    return (_find_directory(name) / _TOKENIZER_FILE).read_text("utf-8", errors="replace")


def read_token_vectors(name: str) -> Tensor:
    """Return the vectors of the model `name` by its tokenizer's ids, as float32 (token_count, vector_size)."""
    path = _find_directory(name) / _WEIGHTS_FILE
    try:
        tensors = safetensors.torch.load(path.read_bytes())
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is corrupt ({error}). Copy or download it again.") from error
    table = next((tensors[key] for key in _TABLE_NAMES if key in tensors), None)
    if table is None or table.dim() != 2 or not table.isfinite().all():
        raise InputError(
            f"model.pretrained={name} is not a static embedding model: {_WEIGHTS_FILE} has no finite matrix named "
            f"{' or '.join(_TABLE_NAMES)}. Use a Model2Vec model, such as minishlab/potion-base-8M."
        )
    vectors = table.float()
    if "mapping" in tensors:  # a quantized vocabulary: tokens share rows, and each has its own weight
        vectors = vectors[tensors["mapping"].long()]
    return vectors * tensors["weights"].float()[:, None] if "weights" in tensors else vectors


def _find_directory(name: str) -> Path:
    root = expand_user_path(name)
    if not root.is_dir():
        root = _download_repository(name)
    for directory in (root / subdirectory for subdirectory in _SUBDIRECTORIES):
        if (directory / _TOKENIZER_FILE).is_file() and (directory / _WEIGHTS_FILE).is_file():
            return directory
    raise InputError(f"model.pretrained={name} needs the files {_TOKENIZER_FILE} and {_WEIGHTS_FILE}, and lacks one.")


@functools.cache
def _download_repository(name: str) -> Path:
    """Download only the two data files, or find them in the Hugging Face cache."""
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name, re.ASCII):
        raise InputError(
            f"model.pretrained={name} is neither a directory nor a Hugging Face name, such as minishlab/potion-base-8M."
        )
    with require_extra("pretrained", "Downloading model.pretrained"):
        import huggingface_hub
    patterns = [prefix + file for prefix in _SUBDIRECTORIES for file in (_TOKENIZER_FILE, _WEIGHTS_FILE)]
    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=patterns, etag_timeout=_TIMEOUT_SECONDS))
    except Exception as error:  # the types depend on the version of the library, and of its HTTP client
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"model.pretrained={name} is not a directory, and can't be downloaded from Hugging Face: {cause} "
            "Check the name and the connection, or give a directory."
        ) from error
