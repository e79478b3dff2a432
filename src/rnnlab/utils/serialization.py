"""Write JSON that is strict and safe to print."""

import json
import re

# json.dumps escapes the C0 controls itself.
_UNSAFE_CHARACTER = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def dump_json(value: object, indent: int | None = None) -> str:
    """Return `value` as JSON in which NaN and infinity are null, and control characters are escaped."""
    try:
        text = json.dumps(value, ensure_ascii=False, indent=indent, allow_nan=False, default=list)
    except ValueError:
        return dump_json(json.loads(json.dumps(value, default=list), parse_constant=lambda _: None), indent)
    return _UNSAFE_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
