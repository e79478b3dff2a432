"""Run directories and leaderboards. Nothing here imports torch."""
