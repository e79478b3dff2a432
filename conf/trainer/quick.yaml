# A smoke test of twenty steps.
epochs: 1
max_steps: 20
