"""The `search.` keys of `rnnlab tune`."""

from dataclasses import dataclass
from typing import Literal

from rnnlab.config.keys import key

DEFAULT_TIMEOUT = 300.0


@dataclass(frozen=True)
class SearchConfig:
    timeout: float | None = key(None, "Stop after this many seconds; 300 if `trials` is null too.", above=0)
    trials: int | None = key(
        None, "Stop after this many trials, the default recipe's included.", at_least=1, at_most=10_000
    )
    sampler: Literal["tpe", "random"] = key("tpe", "`tpe` learns from earlier trials; `random` does not.")
    prune: bool = key(True, "Stop a trial whose validation score is below the median of earlier ones.")
