"""Serve a trained model over HTTP. Requires the extra `serve`."""
