"""The `task.` keys."""

from dataclasses import dataclass
from typing import Literal

from rnnlab.config.keys import FilePath, key
from rnnlab.config.scopes import any_of, for_inputs, for_kinds, for_sources, only_if
from rnnlab.config.sections.files import FileConfig
from rnnlab.config.sections.forecast import ForecastConfig
from rnnlab.config.trust import is_custom_source

Kind = Literal["classify", "regress", "tag", "language", "counting", "transduce", "forecast"]

_TEXT = (for_kinds("classify", "regress", "tag", "language", "transduce"), for_inputs("text"))
_FITTED_TOKENIZER = (*_TEXT, only_if("model.pretrained is null", lambda config: not config.model.pretrained))
_POOLED_TEXT = (for_kinds("classify", "regress"), for_inputs("text"))
_LENGTH_SPLIT = for_sources("counting", "parity")
_RANDOM_SPLIT = any_of(
    for_sources("adding", "copy", "parity", "letter-swap"),
    only_if(
        "a split is drawn at random",
        lambda config: (
            config.task.kind not in ("language", "counting", "forecast")
            and (config.task.folds or not (config.task.val_path and config.task.test_path))
        ),
    ),
)


@dataclass(frozen=True)
class TaskConfig(ForecastConfig, FileConfig):
    name: str = key("custom", "The name of the directory under outputs/.")
    kind: Kind = key("classify", "What is learned.")
    source: str | None = key(
        None,
        "Named data or file.py:function, read when `path` is null.",
        only_if("task.path is null", lambda config: not config.task.path),
    )
    path: FilePath | None = key(None, "Your own file or directory.")
    val_path: FilePath | None = key(None, "Validation data, in place of a fraction of `path`.")
    test_path: FilePath | None = key(None, "Test data, in place of a fraction of `path`.")
    split_seed: int = key(0, "Seeds the split, so that runs with other seeds share it.", _RANDOM_SPLIT, at_least=0)
    folds: int | None = key(
        None,
        "Also cross-validate over this many folds; for a forecast, backtest from as many origins.",
        for_kinds("classify", "regress", "tag", "transduce", "forecast"),
        at_least=2,
        at_most=100,
    )
    min_val_size: int = key(
        0,
        "A validation split of fewer numeric sequences is trained on instead, and the last epoch is kept.",
        for_kinds("classify", "regress"),
        for_inputs("numeric", "audio"),
        only_if("task.val_path is null", lambda config: not config.task.val_path),
        at_least=0,
    )
    group_windows: bool = key(
        False,
        "Keep numeric sequences that overlap in one split.",
        for_kinds("classify", "regress", "tag"),
        for_inputs("numeric"),
        only_if("task.group is null", lambda config: not config.task.group),
    )
    tokens: Literal["char", "word"] | None = key(
        None, "Read characters or words. Null decides from the text.", *_FITTED_TOKENIZER
    )
    lowercase: bool = key(False, "Fold letter case.", *_FITTED_TOKENIZER)
    whitespace: bool = key(
        True,
        "Whether spaces count as characters.",
        *_FITTED_TOKENIZER,
        only_if("task.tokens is char", lambda config: config.task.tokens != "word"),
    )
    vocab_size: int = key(
        50_000, "The maximum vocabulary size, with the special tokens.", *_FITTED_TOKENIZER, at_least=3
    )
    min_count: int = key(1, "A less frequent token reads as [UNK].", *_FITTED_TOKENIZER, at_least=1)
    max_len: int | None = key(None, "Classify, regress: truncate texts to this many tokens.", *_POOLED_TEXT, at_least=1)
    keep: Literal["head", "tail", "both"] = key(
        "head",
        "Which end of a truncated text stays.",
        *_POOLED_TEXT,
        only_if("task.max_len is set", lambda config: config.task.max_len),
    )
    scan: Literal["rows", "columns", "pixels", "permuted"] = key(
        "rows", "How an image becomes a sequence.", for_kinds("classify", "regress"), for_inputs("image")
    )
    mapping: dict[str, str] | None = key(
        None,
        "Classify: renames labels. char-transduce: the letters to swap.",
        any_of(for_kinds("classify"), for_sources("letter-swap")),
    )
    ignore_tag: str | None = key(None, "Tag: steps with this tag count in neither loss nor scores.", for_kinds("tag"))
    balance: bool = key(
        False,
        "Classify: weight each class by its inverse frequency.",
        for_kinds("classify"),
        only_if("each row has one label", lambda config: not config.task.multilabel),
    )
    sampling: Literal["random", "sequential"] = key(
        "sequential", "Language: independent windows, or consecutive ones that carry the state.", for_kinds("language")
    )
    window: int | None = key(
        None,
        "The steps in an example, for language, forecast and generated sequences.",
        any_of(for_kinds("language", "forecast"), for_sources("adding", "copy")),
        at_least=2,
    )
    beam: int = key(4, "Transduce: the beam width; 1 is greedy.", for_kinds("transduce"), at_least=1, at_most=100)
    examples: int = key(
        10_000,
        "Generated tasks: the number of examples. Counting and parity train on all of them; the others split them.",
        for_sources("counting", "adding", "copy", "parity", "letter-swap"),
        at_least=20,
        at_most=10_000_000,
    )
    noise_channels: int = key(
        8, "Adding: channels of noise after the two that matter.", for_sources("adding"), at_least=0, at_most=1000
    )
    train_max: int = key(
        20, "Counting, parity: the largest n or length in training.", _LENGTH_SPLIT, at_least=1, at_most=5000
    )
    val_max: int = key(100, "Counting, parity: the same, in validation.", _LENGTH_SPLIT, at_least=1, at_most=5000)
    test_max: int = key(1000, "Counting, parity: the same, in the test split.", _LENGTH_SPLIT, at_least=1, at_most=5000)

    @property
    def used_source(self) -> str | None:
        """The named data that is read: None if `path` replaces it."""
        return None if self.path else self.source

    @property
    def has_custom_source(self) -> bool:
        return is_custom_source(self.used_source)
