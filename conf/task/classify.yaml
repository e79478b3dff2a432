# @package _global_
# Your own texts, images, numeric sequences or audio → a label. Give task.path.
task:
  name: classify
  kind: classify
  lowercase: true
  max_len: 2000
  keep: both
  min_val_size: 30
  group_windows: true

model:
  cell: if_numeric(gru, lstm)
  hidden: if_numeric(32, 64)
  bidirectional: true
  embedding: 64
  convolutions: if_numeric(3, 0)
  augmentation: if_numeric(0.1, 0)
  spelling: null
  pooling: mean_max
  dropout: if_numeric(0.2, 0.3)
  input_dropout: if_numeric(0, 0.5)
  init: orthogonal
  ngrams: 3

trainer:
  optimizer: adamw
  schedule: cosine
  min_steps: if_numeric(3000, 4000)
  min_epoch_steps: if_numeric(20, 1)
  lr: 0.005
  weight_decay: if_numeric(0.05, 0.01)
  label_smoothing: 0.05
