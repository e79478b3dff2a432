import json
import math

from rnnlab.utils.serialization import dump_json


def test_control_characters_are_escaped_and_round_trip():
    text = "é\x1b[2J\x7f\x9b\u2028\udc80"
    assert dump_json(text) == '"é\\u001b[2J\\u007f\\u009b\\u2028\\udc80"'
    assert json.loads(dump_json(text)) == text


def test_numbers_that_are_not_finite_become_null():
    assert json.loads(dump_json({"a": [math.nan, math.inf, 1.5]})) == {"a": [None, None, 1.5]}
