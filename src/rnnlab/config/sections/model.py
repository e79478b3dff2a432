"""The `model.` keys."""

from dataclasses import dataclass
from typing import Literal

from rnnlab.config.keys import FilePath, key
from rnnlab.config.scopes import any_of, for_inputs, for_kinds, only_if

TORCH_CELLS = ("tanh", "relu", "gru", "lstm")
BUILT_IN_CELLS = (*TORCH_CELLS, "min_gru", "indrnn", "mgu", "peephole_lstm", "ln_lstm", "slstm")

_TEXT = for_inputs("text")
_NUMERIC = (for_kinds("classify", "regress", "tag"), for_inputs("numeric", "audio"))
_CONVOLUTIONAL = (
    *_NUMERIC,
    only_if(
        "model.convolutions is above 0",
        lambda config: config.model.convolutions or "model.convolutions" in (config.numeric_recipe or ()),
    ),
)
_DENSE_INPUT = any_of(
    only_if("model.embedding is above 0", lambda config: config.model.embedding or config.model.vectors),
    for_inputs("image", "numeric", "audio"),
)


@dataclass(frozen=True)
class ModelConfig:
    cell: str = key("tanh", f"`{'`, `'.join(BUILT_IN_CELLS)}`, or your own as `file.py:function`.")
    hidden: int = key(
        128,
        "The hidden size of each layer.",
        only_if("model.parameter_budget is null", lambda config: config.model.parameter_budget is None),
        at_least=1,
    )
    parameter_budget: int | None = key(
        None, "Use the largest `hidden` at which the network has at most this many parameters.", at_least=1
    )
    layers: int = key(1, "The number of stacked layers.", at_least=1, at_most=100)
    bidirectional: bool = key(False, "Also read from the end.")
    residual: bool = key(
        False,
        "Add residual connections and LayerNorm between the layers.",
        only_if("model.layers is above 1", lambda config: config.model.layers > 1),
    )
    embedding: int = key(
        0,
        "The size of each step's vector; 0 is one-hot, or the raw features.",
        only_if("model.vectors is null, as the vectors set the size", lambda config: not config.model.vectors),
        at_least=0,
    )
    convolutions: int = key(
        0,
        "Convolutional layers before the recurrent ones; `embedding` sets their channels.",
        *_NUMERIC,
        at_least=0,
        at_most=10,
    )
    stride: int | None = key(
        None,
        "The convolutions shorten a sequence by this power of two. Null decides from the lengths.",
        *_CONVOLUTIONAL,
        at_least=1,
        at_most=4096,
    )
    augmentation: float = key(
        0.0,
        "In training, the relative standard deviation of each sequence's gain, stretch and shift.",
        for_kinds("classify", "regress"),
        *_CONVOLUTIONAL,
        at_least=0,
        below=1,
    )
    vectors: FilePath | None = key(
        None,
        "Pretrained word2vec, GloVe or fastText vectors. They set the embedding size.",
        for_kinds("classify", "regress", "tag", "language", "counting", "transduce"),
    )
    pretrained: str | None = key(
        None,
        "Static token embeddings and their tokenizer: a Hugging Face name or a directory.",
        for_kinds("classify", "regress"),
        _TEXT,
    )
    init_from: FilePath | None = key(
        None,
        "A run or checkpoint whose architecture, vocabulary and weights this run starts from.",
        for_kinds("classify", "regress", "tag", "language", "transduce"),
    )
    tie_embeddings: bool = key(
        False, "Use the embedding as the output layer's weight.", for_kinds("language", "counting", "transduce")
    )
    spelling: bool | None = key(
        False,
        "Add embeddings of each word's prefix, suffix and shape. Null adds them for several labels per row.",
        for_kinds("classify", "regress", "tag"),
        _TEXT,
        only_if("task.tokens is word", lambda config: config.task.tokens != "char"),
    )
    trigrams: int = key(
        0,
        "With entity tags, add embeddings of up to this many character trigrams from inside each word.",
        for_kinds("tag"),
        _TEXT,
        only_if("model.spelling is true", lambda config: config.model.spelling),
        at_least=0,
        at_most=32,
    )
    bigrams: int = key(
        0,
        "Add embeddings of up to this many frequent pairs of adjacent tokens.",
        for_kinds("classify", "regress"),
        _TEXT,
        only_if("model.embedding is above 0 and model.spelling is false", lambda config: config.model.allows_bigrams),
        at_least=0,
    )
    ngrams: int = key(
        0,
        "Classify: add an SVM over n-grams up to this length; 0 is none.",
        for_kinds("classify"),
        _TEXT,
        at_least=0,
        at_most=8,
    )
    entity_bias: bool = key(
        False, "Tag: shift the logit of `O` by what gives the best entity F1 on validation.", for_kinds("tag")
    )
    autoregression: bool = key(
        False, "Forecast: blend a linear autoregression with the network.", for_kinds("forecast")
    )
    dropout: float = key(0.0, "Dropout between layers and before the head.", at_least=0, below=1)
    input_dropout: float = key(0.0, "Dropout on the embeddings.", _DENSE_INPUT, at_least=0, below=1)
    recurrent_dropout: float = key(
        0.0, "Variational dropout on each layer's output, with one mask for all steps.", at_least=0, below=1
    )
    pooling: Literal["last", "mean", "sum", "max", "mean_max"] = key(
        "last", "How all steps become one vector.", for_kinds("classify", "regress")
    )
    head: Literal["linear", "mlp", "none"] = key("linear", "`mlp` is LayerNorm, Linear, ReLU, Linear.")
    init: Literal["torch", "orthogonal"] = key("torch", "`orthogonal` also has small embeddings and zero biases.")
    gate_bias: float = key(
        0.0,
        "LSTM: added to the initial biases of the input and forget gates.",
        only_if("model.cell is lstm", lambda config: config.model.cell == "lstm"),
    )
    engine: Literal["auto", "fused", "native", "loop"] = key("auto", "`auto` is fused on a CPU, cuDNN on CUDA.")

    @property
    def allows_bigrams(self) -> bool:
        """Whether each step has an embedding, and no spelling features in the place of a bigram."""
        return bool(self.embedding or self.vectors) and not self.spelling

    @property
    def may_infer_spelling(self) -> bool:
        """Whether `spelling` is null, and no other key rules out spelling features."""
        has_conflict = self.pretrained or self.vectors or self.bigrams or self.init_from
        return self.spelling is None and bool(self.embedding) and not has_conflict

    @property
    def summary(self) -> str:
        """The recurrent layers in a few words, such as "2 × 64 bidirectional gru"."""
        direction = "bidirectional " if self.bidirectional else ""
        return f"{self.layers} × {self.hidden} {direction}{self.cell}"
