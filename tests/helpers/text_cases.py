"""Generate data with several labels or with spans, and a tiny pretrained model."""

import json
import random
import re

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from tests.helpers.datasets import SENTIMENT_WORDS, STOP_WORDS, TaskCase, create_task_case

KEYWORDS = {"billing": "invoice", "bug": "crash", "urgent": "now"}
UNSEEN_WORDS = {"good": "superb", "bad": "dreadful"}
NAMES = {"PER": ["Ann Lee", "Bob", "Eve van Dam"], "LOC": ["New York", "Rome", "Oslo"]}


def generate_tickets(count, seed=0, noise=0.0):
    """Return texts with their labels, each of which has a keyword in the text except with probability `noise`."""
    rng = random.Random(seed)
    rows = []
    for _ in range(count):
        labels = sorted(rng.sample(sorted(KEYWORDS), rng.randint(1, 2)))
        words = rng.choices(STOP_WORDS, k=6) + [KEYWORDS[label] for label in labels if rng.random() >= noise]
        rows.append((" ".join(rng.sample(words, len(words))), labels))
    return rows


def write_lists(path, rows):
    path.write_text("".join(json.dumps({"text": text, "labels": labels}) + "\n" for text, labels in rows), "utf-8")
    return path


def write_static_model(directory):
    """Write a model in which the words of one sentiment have similar vectors."""
    generator = torch.Generator().manual_seed(0)
    vectors = {word: 0.2 * torch.randn(8, generator=generator) for word in ["[UNK]", "##s", *STOP_WORDS]}
    for axis, label in enumerate(SENTIMENT_WORDS):
        for word in [*SENTIMENT_WORDS[label], UNSEEN_WORDS[label]]:
            vectors[word] = torch.eye(8)[axis] + 0.05 * torch.randn(8, generator=generator)
    tokens = random.Random(0).sample(list(vectors), len(vectors))
    tokenizer = Tokenizer(models.WordPiece({token: index for index, token in enumerate(tokens)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    directory.mkdir()
    tokenizer.save(str(directory / "tokenizer.json"))
    save_file({"embeddings": torch.stack([vectors[token] for token in tokens])}, directory / "model.safetensors")
    return directory


def generate_sentences(count=150):
    """Return sentences as lists of (phrase, entity type or None)."""
    rng = random.Random(0)
    sentences = []
    for _ in range(count):
        words = [(word, None) for word in rng.choices(STOP_WORDS, k=3)]
        person, location = ((rng.choice(NAMES[label]), label) for label in NAMES)
        sentences.append([words[0], person, (",", None), *words[1:], ("(", None), location, (")", None), (".", None)])
    return sentences


def write_spans(path):
    lines = []
    for sentence in generate_sentences():
        text = re.sub(r" (?=[,.)])|(?<=\() ", "", " ".join(phrase for phrase, _ in sentence))
        spans = [[text.index(name), text.index(name) + len(name), label] for name, label in sentence if label]
        lines.append(json.dumps({"text": text, "entities": spans}))
    path.write_text("\n".join(lines), "utf-8")
    return path


def _create_multilabel_case(directory):
    path = write_lists(directory / "tickets.jsonl", generate_tickets(120, noise=0.2))
    return TaskCase(["task=classify", f"task.path={path}"], ["the crash was now", "", "☃ invoice", "the " * 40])


def _create_spans_case(directory):
    path = write_spans(directory / "spans.jsonl")
    return TaskCase(["task=tag", f"task.path={path}"], ["so Ann Lee, of (Rome).", "", "☃ Bob", "the " * 39 + "Oslo"])


def _create_pretrained_case(directory):
    case = create_task_case("classify", directory)
    return case._replace(overrides=[*case.overrides, f"model.pretrained={write_static_model(directory / 'static')}"])


TEXT_CASE_FACTORIES = {
    "multilabel": _create_multilabel_case,
    "spans": _create_spans_case,
    "pretrained": _create_pretrained_case,
}
