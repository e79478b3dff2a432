"""The interface of everything that is fitted on the training split and stored in a checkpoint."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

from rnnlab.config.schema import Config, TaskConfig
from rnnlab.config.scopes import InputType
from rnnlab.data.datasets import Dataset
from rnnlab.data.examples import Examples
from rnnlab.data.schema import DataSchema
from rnnlab.data.seen_inputs import SeenInputs
from rnnlab.utils.typing import JsonObject


@dataclass(frozen=True)
class Splits:
    """A task's examples before encoding, and what reading them determined."""

    train: Examples
    val: Examples
    test: Examples
    schema: DataSchema | None = None  # the columns that were read
    alphabet: str | None = None  # every symbol of a generated task, which then needs no [UNK]
    inherited: JsonObject | None = None  # the stored preprocessor of `model.init_from`, which fitting extends

    @property
    def is_pretokenized(self) -> bool:
        """Whether the format defines the words, as CoNLL does, and as reading spans has."""
        return self.schema is not None and (self.schema.is_tokenized or self.schema.target_layout == "spans")

    @property
    def by_name(self) -> dict[str, Examples]:
        return {"train": self.train, "val": self.val, "test": self.test}


@dataclass(frozen=True)
class Preprocessor(ABC):
    """Turns examples into tensors. It is fitted once, on the training split, and never changes afterwards."""

    schema: DataSchema | None
    # What the weights were trained on: in all, and before this run, by way of `model.init_from`.
    seen_inputs: SeenInputs = field(default=SeenInputs(), kw_only=True, repr=False)
    inherited_inputs: SeenInputs = field(default=SeenInputs(), kw_only=True, repr=False)

    @classmethod
    @abstractmethod
    def fit_transform(cls, config: Config, splits: Splits) -> tuple[Preprocessor, Dataset]:
        """Fit on `splits.train`, and return the preprocessor with the training dataset."""

    @classmethod
    @abstractmethod
    def from_dict(cls, stored: JsonObject, config: Config) -> Preprocessor:
        """Restore the preprocessor that `to_dict` stored, given its run's resolved `config`."""

    def to_dict(self) -> JsonObject:
        """Return the stored form. Its keys are part of the checkpoint format."""
        return {
            "layout": self.schema and self.schema.to_dict(),
            "seen_inputs": self.seen_inputs.encoded,
            "inherited_inputs": self.inherited_inputs.encoded,
        }

    @property
    @abstractmethod
    def input_type(self) -> InputType: ...

    @abstractmethod
    def transform(self, examples: Examples) -> Dataset:
        """Encode `examples` for evaluation."""

    def transform_train(self, examples: Examples) -> Dataset:
        """Encode the training split as `fit_transform` did."""
        return self.transform(examples)

    @abstractmethod
    def transform_inputs(self, inputs: Sequence[object]) -> Dataset:
        """Encode `inputs` that have no targets."""

    def resolve_config(self, config: TaskConfig) -> TaskConfig:
        """Return `config` with the values that fitting inferred in place of its nulls."""
        return config

    @abstractmethod
    def describe(self, train: Examples) -> str:
        """Return a summary for the log, with one encoded example of `train`."""


def load_schema(stored: JsonObject) -> DataSchema | None:
    """Return the column schema in a preprocessor's `stored` form."""
    return DataSchema.from_dict(stored["layout"]) if stored.get("layout") else None
