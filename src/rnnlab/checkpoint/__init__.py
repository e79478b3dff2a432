"""The checkpoint file: its schema, input and output, and migrations."""
