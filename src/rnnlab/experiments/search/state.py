"""The `search` object of sweep.json. It is all that resuming needs: the Optuna study is rebuilt from it."""

from typing import Literal, TypedDict

from rnnlab.utils.typing import JsonObject

TrialStatus = Literal["running", "finished", "pruned", "failed"]


class TrialRecord(TypedDict):
    name: str  # of its directory
    parameters: dict[str, str | float]  # as sampled; empty for the default recipe
    settings: dict[str, str]  # the overrides that set it apart from the default recipe
    status: TrialStatus
    scores: list[float | None]  # the best on validation by each tenth of its training; None before the first epoch
    score: float | None  # the best on validation, once finished


class SearchState(TypedDict):
    options: JsonObject  # the `search.` keys
    directories: list[str]  # of the user's config files
    config_name: str
    fixed_values: dict[str, str]
    space: dict[str, str]
    seconds: float
    trials: list[TrialRecord]
