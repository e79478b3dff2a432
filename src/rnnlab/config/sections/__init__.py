"""The keys of a run, one dataclass for each section. A new key is one field here and one row in the docs."""
