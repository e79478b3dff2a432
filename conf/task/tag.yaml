# @package _global_
# Your own CoNLL files, aligned pairs or numeric sequences → a label for each step. Give task.path.
task:
  name: tag
  kind: tag
  min_count: 2
  group_windows: true

model:
  cell: lstm
  hidden: if_numeric(48, 128)
  bidirectional: true
  embedding: if_numeric(48, 96)
  convolutions: if_numeric(2, 0)
  spelling: true
  trigrams: 6
  dropout: if_numeric(0.3, 0.5)
  input_dropout: if_numeric(0, 0.5)
  init: orthogonal
  entity_bias: true

trainer:
  optimizer: adamw
  schedule: cosine
  min_epoch_steps: if_numeric(20, 1)
  lr: if_numeric(0.005, 0.003)
  weight_decay: 0.01
  label_smoothing: 0.05
