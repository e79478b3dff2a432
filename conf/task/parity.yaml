# @package _global_
# Whether a bit string has an odd number of ones: trained on lengths up to 40, tested on 41 to 256.
task:
  name: parity
  kind: classify
  source: parity
  tokens: char
  examples: 20000
  train_max: 40
  val_max: 100
  test_max: 256

model:
  cell: gru
  hidden: 32

trainer:
  optimizer: adamw
  schedule: cosine
  lr: 0.01
  batch_size: 64
  epochs: 6
