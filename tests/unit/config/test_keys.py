"""Declaring keys, and validating their values."""

import dataclasses

import pytest

from rnnlab.config.keys import create_section
from rnnlab.config.schema import KEYS, Config, create_config
from rnnlab.errors import InputError


@pytest.mark.parametrize("name", ["seed", "task.kind", "task.sep", "model.hidden", "trainer.lr"])
def test_config_is_frozen(name):
    *sections, field = name.split(".")
    section = getattr(Config(), sections[0]) if sections else Config()
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(section, field, None)


def test_with_values_returns_copy():
    config = Config()
    resolved_config = config.with_values({"task.tokens": "word", "seed": 3})
    assert (resolved_config.task.tokens, resolved_config.seed) == ("word", 3)
    assert config == Config()


def test_dict_round_trip():
    config = create_config({"task.source": "hello", "task.mapping": "{a.b:c}", "trainer.clip": None})
    assert create_section(Config, config.to_dict()) == config


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{a:b,c:d}", {"a": "b", "c": "d"}),
        ("{体育:sports, négatif : 负面}", {"体育": "sports", "négatif": "负面"}),
        ("{true:yes,007:1.50,null:x}", {"true": "yes", "007": "1.50", "null": "x"}),
        ("{'a, b':\"c:d\",don't know:no}", {"a, b": "c:d", "don't know": "no"}),
        ("{}", {}),
        ("null", None),
    ],
)
def test_mapping_is_parsed_as_typed(text, expected):
    assert KEYS["task.mapping"].validate(text) == expected


@pytest.mark.parametrize("value", ["a:b", "{a}", "{a:b,c}", "{a:}", "", {True: "yes"}, {"a": None}])
def test_malformed_mapping_is_refused(value):
    with pytest.raises(InputError, match=r"task\.mapping"):
        KEYS["task.mapping"].validate(value)


@pytest.mark.parametrize("text", ["1,2,3,", ",1,2,3", "1,2", "3,2,1", "1,2,x,3", "1,2,³", "1,2,-3"])
def test_malformed_split_at_is_refused(text):
    with pytest.raises(InputError, match="three increasing row counts"):
        create_config({"task.kind": "forecast", "task.path": "sales.csv", "task.split_at": text})
