"""The training loop and what it needs. Nothing here asks which task it runs."""
