"""The keys that a search varies. A space is written in Hydra's sweep syntax, whether the user's or the default."""

from collections.abc import Collection, Mapping

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from rnnlab.config.compose import Composer
from rnnlab.config.effects import find_unmet_condition
from rnnlab.config.grammar import Interval, parse_interval
from rnnlab.config.jobs import expand_override
from rnnlab.config.overrides import Overrides, format_override_value
from rnnlab.config.schema import KEYS, Config
from rnnlab.config.scopes import InputType
from rnnlab.errors import InputError

Space = dict[str, str]
Distributions = dict[str, BaseDistribution]
ParameterValue = str | float


def split_space(composer: Composer, overrides: Overrides) -> tuple[Overrides, Space]:
    """Return the overrides that all trials share, and those that give several values."""
    space = {}
    fixed_values = {}
    for name, text in overrides.values.items():
        if parse_interval(name, text) or len(choices := expand_override(composer, name, text)) != 1:
            space[name] = text
        else:
            fixed_values[name] = choices[0]
    if "seed" in space:
        raise InputError(f"seed={space['seed']} would select the luckiest seed. Give one, or sweep over seeds with -m.")
    return Overrides(fixed_values, overrides.hydra), space


def create_default_space(config: Config, input_type: InputType, typed_keys: Collection[str]) -> Space:
    """Return a space around the resolved default `config`, without `typed_keys` and keys that have no effect."""
    model = config.model
    trainer = config.trainer
    epochs = trainer.epochs or 1
    max_dropout = 0.3 if config.task.kind in ("language", "forecast") or input_type != "text" else 0.6
    space = {
        "trainer.lr": _format_log_interval(trainer.lr / 3, trainer.lr * 3),
        "trainer.batch_size": _format_neighbors(trainer.batch_size or 1),
    }
    if trainer.max_steps is None:
        space["trainer.epochs"] = f"tag(log,interval({max(1, epochs // 2)},{2 * epochs}))"
    if trainer.weight_decay:
        space["trainer.weight_decay"] = _format_log_interval(trainer.weight_decay / 3, max(0.5, trainer.weight_decay))
    if model.head != "none":  # there the hidden size is the output size
        space["model.hidden"] = _format_neighbors(model.hidden)
    if model.cell in ("gru", "lstm") and not model.gate_bias:
        space["model.cell"] = "gru,lstm"
    if config.task.kind != "counting":  # exact counting tolerates no noise
        space["model.dropout"] = f"interval(0,{max(max_dropout, model.dropout)})"
        space["model.input_dropout"] = f"interval(0,{max(max_dropout, model.input_dropout)})"
    if model.ngrams:
        space["model.ngrams"] = f"range({max(1, model.ngrams - 1)},{min(8, model.ngrams + 2) + 1})"
    return {
        name: text
        for name, text in space.items()
        if name not in typed_keys and not find_unmet_condition(config, name, input_type)
    }


def create_distributions(composer: Composer, space: Mapping[str, str]) -> Distributions:
    distributions: Distributions = {}
    for name, text in space.items():
        try:
            if interval := parse_interval(name, text):
                distributions[name] = _create_numeric_distribution(name, interval)
            else:
                distributions[name] = CategoricalDistribution(
                    list(dict.fromkeys(expand_override(composer, name, text)))
                )
        except ValueError as error:
            raise InputError(f"{name}={text} can't be searched: {error}") from error
    return distributions


def list_boundary_values(distribution: BaseDistribution) -> list[ParameterValue]:
    """Return every choice of `distribution`, or the two ends of its interval."""
    if isinstance(distribution, FloatDistribution | IntDistribution):
        return [distribution.low, distribution.high]
    assert isinstance(distribution, CategoricalDistribution)
    return [str(choice) for choice in distribution.choices]


def locate_config(config: Config, distributions: Distributions) -> dict[str, ParameterValue]:
    """Return the values of `config` that lie within `distributions`."""
    values = config.to_flat_dict()
    parameters: dict[str, ParameterValue] = {}
    for name in distributions.keys() & values.keys():
        distribution = distributions[name]
        value = values[name]
        if isinstance(distribution, CategoricalDistribution):
            if format_override_value(value) in distribution.choices:
                parameters[name] = format_override_value(value)
        elif isinstance(distribution, FloatDistribution | IntDistribution) and isinstance(value, int | float):
            is_on_grid = not distribution.step or (value - distribution.low) % distribution.step == 0
            if distribution.low <= value <= distribution.high and is_on_grid:
                parameters[name] = value
    return parameters


def format_parameter(value: ParameterValue, distribution: BaseDistribution) -> str:
    """Return `value` as an override's text. A float has three digits where that keeps it near, and in its interval."""
    if isinstance(distribution, FloatDistribution):
        rounded = float(f"{value:.3g}")
        is_near = abs(rounded - float(value)) <= (
            1e-9 if distribution.step else (distribution.high - distribution.low) / 100
        )
        if is_near and distribution.low <= rounded <= distribution.high:
            return str(rounded)
    return str(value)


def _create_numeric_distribution(name: str, interval: Interval) -> BaseDistribution:
    if KEYS[name].value_type is float:
        return FloatDistribution(interval.low, interval.high, log=interval.is_log, step=interval.step)
    if any(number % 1 for number in (interval.low, interval.high, interval.step or 1)):
        raise ValueError("the key takes integers.")
    return IntDistribution(int(interval.low), int(interval.high), log=interval.is_log, step=int(interval.step or 1))


def _format_log_interval(low: float, high: float) -> str:
    return f"tag(log,interval({low:.3g},{high:.3g}))"


def _format_neighbors(size: int) -> str:
    return f"{max(1, size // 2)},{size},{2 * size}"
