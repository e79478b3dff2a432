"""The `trainer.` keys."""

from dataclasses import dataclass
from typing import Literal

from rnnlab.config.keys import key
from rnnlab.config.scopes import for_kinds, only_if


@dataclass(frozen=True)
class TrainerConfig:
    epochs: int | None = key(None, "Passes over the data. Null decides from the data's size.", at_least=1)
    min_steps: int = key(
        1500,
        "With `epochs` null, small data gets up to 40 epochs to reach this many steps.",
        only_if(
            "trainer.epochs and trainer.max_steps are null",
            lambda config: not (config.trainer.epochs or config.trainer.max_steps),
        ),
        at_least=1,
    )
    min_epoch_steps: int = key(
        1,
        "An epoch of small data repeats it until it has this many steps.",
        for_kinds("classify", "regress", "tag"),
        at_least=1,
        at_most=100_000,
    )
    max_steps: int | None = key(None, "Stop after this many steps.", at_least=1)
    patience: int | None = key(None, "Stop after this many epochs without improvement on validation.", at_least=1)
    batch_size: int | None = key(
        None, "Examples in a step, over all processes. Null decides from the data.", at_least=1
    )
    optimizer: Literal["adam", "adamw", "sgd"] = key("adam", "`sgd` has a momentum of 0.9.")
    lr: float = key(0.001, "The learning rate, or its peak.", above=0, at_most=1e30)
    weight_decay: float = key(0.0, "Decoupled under `adamw`, else added to the gradient.", at_least=0)
    schedule: Literal["constant", "cosine"] = key("constant", "`cosine` warms up first.")
    warmup: float = key(
        0.05,
        "The fraction of a cosine schedule's steps that warm up.",
        only_if("trainer.schedule is cosine", lambda config: config.trainer.schedule != "constant"),
        at_least=0,
        below=1,
    )
    label_smoothing: float = key(
        0.0,
        "The fraction of each label's probability that is spread over all classes.",
        for_kinds("classify", "tag", "language", "counting", "transduce"),
        at_least=0,
        below=1,
    )
    clip: float | None = key(1.0, "The gradient clipping threshold. Null or 0 is none.", at_least=0)
    clip_by: Literal["norm", "value"] = key(
        "norm",
        "Clip the whole gradient's norm, or each value.",
        only_if("trainer.clip is above 0", lambda config: config.trainer.clip),
    )
    device: str = key("auto", "`auto`, `cpu`, `cuda`, `cuda:N` or `mps`.")
    precision: Literal["fp32", "bf16"] = key(
        "fp32", "`bf16` rounds the products' operands, on a GPU or a CPU with bfloat16."
    )
    threads: int | None = key(None, "CPU threads. Null takes PyTorch's number.", at_least=1, at_most=256)
    checkpoint_seconds: float = key(60.0, "The interval between checkpoints within an epoch.", at_least=0)
    tensorboard: bool = key(False, "Also log to TensorBoard. Needs rnnlab[tensorboard].")
