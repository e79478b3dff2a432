"""Type aliases that several packages share."""

import os
from typing import Any

JsonObject = dict[str, Any]  # parsed JSON, at the boundary where stored keys become typed fields
PathLike = str | os.PathLike[str]
