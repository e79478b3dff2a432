"""A recipe's second set of values, for numeric sequences and audio.

A file writes `if_numeric(A, B)`. Composition takes B, and keeps each A in the key `numeric_recipe` until the data is
read. A later file or a typed key replaces the whole expression, and so holds for every type of input.
"""

import re
from collections.abc import Mapping

from rnnlab.config.schema import BUILT_IN_CELLS, KEYS, Config
from rnnlab.errors import InputError

_EXPRESSION = re.compile(r"if_numeric\(\s*([^,\s]+)\s*,\s*([^,\s]+)\s*\)")
_SECTIONS = ("model.", "trainer.")


def extract_numeric_recipe(values: Mapping[str, object]) -> dict[str, object]:
    """Return `values`, by dotted name, with each `if_numeric` expression divided between its key and the recipe."""
    matches = {name: _EXPRESSION.fullmatch(str(value)) for name, value in values.items() if name.startswith(_SECTIONS)}
    recipe = {name: match[1] for name, match in matches.items() if match}
    defaults = {name: match[2] for name, match in matches.items() if match}
    return {**values, **defaults, "numeric_recipe": recipe} if recipe else dict(values)


def apply_numeric_recipe(config: Config, is_numeric: bool) -> Config:
    """Return `config` without its `numeric_recipe`, whose values apply if the inputs are numeric."""
    values: dict[str, object] = {"numeric_recipe": None}
    for name, text in (config.numeric_recipe or {}).items() if is_numeric else ():
        names_code = name == "model.cell" and text not in BUILT_IN_CELLS  # only the user may name code to run
        if name not in KEYS or not name.startswith(_SECTIONS) or names_code:
            raise InputError(f"numeric_recipe can't set {name}={text}. Set that key itself.")
        values[name] = KEYS[name].validate(text)
    return config.with_values(values)
