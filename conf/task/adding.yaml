# @package _global_
# The sum of two marked numbers in a long sequence, task.window steps long.
task:
  name: adding
  kind: regress
  source: adding
  window: 100
  examples: 20000

model:
  cell: gru
  hidden: 64

trainer:
  optimizer: adamw
  schedule: cosine
  lr: 0.01
  batch_size: 64
  epochs: 8
