"""The configuration: keys, presets and composition. Nothing here imports torch."""
