"""The metadata that tells a program how to prepare inputs and read outputs. docs/export.md lists the keys."""

import functools

from rnnlab.data.preprocessing.arrays import ArrayEncoder, ImageEncoder
from rnnlab.data.preprocessing.audio import AudioEncoder
from rnnlab.data.preprocessing.subwords import SubwordTokenizer
from rnnlab.data.preprocessing.text import TextEncoder
from rnnlab.models.classifier import MultiLabelClassifier
from rnnlab.tasks.targets.label_sets import MultiLabelTarget
from rnnlab.tasks.targets.labels import LabelTarget
from rnnlab.tasks.targets.next_token import NextTokenTarget
from rnnlab.tasks.targets.tags import TagTarget


@functools.singledispatch
def get_metadata(component: object) -> dict[str, object]:
    """Return the keys of an encoder, a target or a model."""
    return {}


@get_metadata.register
def _get_text_metadata(encoder: TextEncoder) -> dict[str, object]:
    tokenizer = encoder.tokenizer
    metadata: dict[str, object] = {
        "vocabulary": encoder.vocabulary,
        "spelled": encoder.has_spelling,
        "max_len": encoder.max_length,
        "keep": encoder.keep,
        "unit": tokenizer.unit,
        "lowercase": tokenizer.lowercase,
        "whitespace": tokenizer.whitespace,
        "line_breaks": tokenizer.line_breaks,
    }
    if encoder.has_spelling and encoder.trigram_count:
        metadata["trigrams"] = encoder.trigram_count
    if tokenizer.unit == "word":
        metadata["word_pattern"] = tokenizer.word_pattern
    if isinstance(tokenizer, SubwordTokenizer):
        metadata["tokenizer"] = tokenizer.definition
    return metadata


@get_metadata.register
def _get_array_metadata(encoder: ArrayEncoder) -> dict[str, object]:
    return {"features": encoder.input_size}


@get_metadata.register
def _get_audio_metadata(encoder: AudioEncoder) -> dict[str, object]:
    return {"sample_rate": encoder.sample_rate}


@get_metadata.register
def _get_image_metadata(encoder: ImageEncoder) -> dict[str, object]:
    metadata: dict[str, object] = {"features": encoder.input_size, "shape": encoder.shape, "scan": encoder.scan}
    if encoder.scan == "permuted":
        metadata["permutation"] = encoder.get_permutation()
    return metadata


@get_metadata.register(LabelTarget)
@get_metadata.register(MultiLabelTarget)
@get_metadata.register(TagTarget)
def _get_label_metadata(target: LabelTarget | MultiLabelTarget | TagTarget) -> dict[str, object]:
    return {"labels": target.labels}


@get_metadata.register
def _get_language_metadata(target: NextTokenTarget) -> dict[str, object]:
    return {"start": target.start_token}


@get_metadata.register
def _get_threshold_metadata(model: MultiLabelClassifier) -> dict[str, object]:
    return {"thresholds": model.thresholds.double().sigmoid().tolist()}
