# @package _global_
# Recall ten symbols after a delay of task.window steps. Only the recall is scored.
task:
  name: copy
  kind: tag
  source: copy
  tokens: char
  ignore_tag: "-"
  window: 20
  examples: 40000

model:
  cell: gru
  hidden: 128

trainer:
  optimizer: adamw
  schedule: cosine
  lr: 0.01
  batch_size: 64
  epochs: 4
