"""Remember which inputs a model was trained on, so that a model that starts from it is not scored on them."""

from __future__ import annotations

import base64
import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rnnlab.data.examples import Examples

_HASH_TYPE = "<u4"


@dataclass(frozen=True)
class SeenInputs:
    """A set of inputs, as 32-bit hashes. Of a million inputs, it mistakes about 1 in 4,000 others for one."""

    encoded: str = ""  # the sorted hashes in Base64, which is also the stored form

    def add(self, examples: Examples) -> SeenInputs:
        """Return the union with the inputs of `examples`."""
        hashes = np.union1d(self._decode(), _compute_hashes(examples)).astype(_HASH_TYPE)
        return SeenInputs(base64.b64encode(hashes.tobytes()).decode())

    def select_unseen(self, examples: Examples) -> Examples:
        """Return those of `examples` whose input is not in the set."""
        if not self.encoded or not len(examples):
            return examples
        return examples.take(np.flatnonzero(~np.isin(_compute_hashes(examples), self._decode())).tolist())

    def _decode(self) -> NDArray[np.uint32]:
        return np.frombuffer(base64.b64decode(self.encoded), _HASH_TYPE)


def _compute_hashes(examples: Examples) -> NDArray[np.uint32]:
    keys = (key.encode(errors="replace") if isinstance(key, str) else key for key in examples.get_identities())
    return np.fromiter(map(zlib.crc32, keys), np.uint32, len(examples))
