# @package _global_
# Your own texts, numeric sequences or audio → numbers. Give task.path.
task:
  name: regress
  kind: regress
  lowercase: true
  max_len: 2000
  keep: both
  min_val_size: 30
  group_windows: true

model:
  cell: gru
  hidden: 64
  bidirectional: if_numeric(false, true)  # a value for each step must not come from later steps
  embedding: 64
  convolutions: if_numeric(2, 0)
  pooling: mean_max
  init: orthogonal

trainer:
  optimizer: adamw
  schedule: cosine
  min_epoch_steps: if_numeric(20, 1)
  lr: 0.005
  weight_decay: 0.01
