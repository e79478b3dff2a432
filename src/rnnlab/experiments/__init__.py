"""Running, resuming and sweeping experiments."""
