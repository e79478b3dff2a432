"""The intermediate representation of a cell, its tracer and its derivative."""
