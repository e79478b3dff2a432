"""A pretrained model's tokenizer, which a checkpoint stores whole."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, cast

from rnnlab.data.preprocessing.tokenizer import Tokenizer
from rnnlab.errors import InputError
from rnnlab.utils.extras import require_extra
from rnnlab.utils.typing import JsonObject

if TYPE_CHECKING:
    from tokenizers import Encoding


class _LibraryTokenizer(Protocol):
    """The methods that a `Tokenizer` of tokenizers 0.x shares with a `CompiledTokenizer` of 1.x."""

    def get_vocab(self) -> dict[str, int]: ...

    def encode(self, text: str, /, *, add_special_tokens: bool) -> Encoding: ...


@dataclass(frozen=True)
class SubwordTokenizer(Tokenizer):
    definition: str = field(default="", repr=False)  # the contents of a tokenizer.json, which holds no code

    @staticmethod
    def from_definition(definition: str) -> SubwordTokenizer:
        return SubwordTokenizer("subword", definition=definition)

    def to_dict(self) -> JsonObject:
        return {"unit": self.unit, "definition": self.definition}

    @cached_property
    def _tokenizer(self) -> _LibraryTokenizer:
        with require_extra("pretrained", "A pretrained tokenizer"):
            import tokenizers
        try:
            definition = json.loads(self.definition) | {"padding": None, "truncation": None}
            tokenizer = tokenizers.Tokenizer.from_str(json.dumps(definition))
            # Only 1.x compiles, and Python 3.10 has only 0.x.
            return tokenizer.compile() if hasattr(tokenizer, "compile") else cast(_LibraryTokenizer, tokenizer)
        except Exception as error:  # the library raises no narrower type
            raise InputError(f"The tokenizer.json of model.pretrained is not valid: {error}") from error

    def get_token_ids(self) -> dict[str, int]:
        """Return each token's row in the pretrained vectors."""
        return self._tokenizer.get_vocab()

    def split(self, text: str) -> list[str]:
        valid_text = self.normalize(text).encode(errors="replace").decode()  # without lone surrogates
        token_ids = self._tokenizer.encode(valid_text, add_special_tokens=False).ids
        return list(map(self._tokens.__getitem__, token_ids))

    @cached_property
    def _tokens(self) -> dict[int, str]:
        return {token_id: token for token, token_id in self.get_token_ids().items()}
