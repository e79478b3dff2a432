"""Turn texts with span annotations into tokens with BIO tags."""

import bisect
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from rnnlab.data.examples import Examples, Span
from rnnlab.data.preprocessing.sentence_splitter import SentenceSplitter
from rnnlab.data.tokenized_text import TokenizedText

logger = logging.getLogger(__name__)


def convert_spans_to_tags(examples: Examples) -> Examples:
    """Return `examples` with tokens and tags between spaces. The tokens don't depend on the spans."""
    texts = []
    targets = []
    misaligned_count = 0
    for text, spans in zip(examples.texts, cast(Sequence[Sequence[Span]], examples.targets), strict=True):
        offsets = SentenceSplitter().split(text)
        starts = [start for start, _ in offsets]
        ends = [end for _, end in offsets]
        tags = ["O"] * len(offsets)
        for span in spans:
            first = bisect.bisect_right(ends, span.start)
            last = bisect.bisect_left(starts, span.end) - 1
            misaligned_count += (starts[first], ends[last]) != (span.start, span.end)
            tags[first : last + 1] = [f"B-{span.label}"] + [f"I-{span.label}"] * (last - first)
        texts.append(TokenizedText(" ".join(text[start:end] for start, end in offsets)))
        targets.append(" ".join(tags))
    if misaligned_count:
        logger.warning(f"{misaligned_count:,} span(s) start or end inside a token, and are widened to whole tokens.")
    return replace(examples, inputs=texts, targets=targets)
