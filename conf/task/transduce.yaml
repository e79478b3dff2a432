# @package _global_
# Your own pairs of sequences → the second from the first. Give task.path.
task:
  name: transduce
  kind: transduce

model:
  cell: lstm
  hidden: 128
  bidirectional: true
  embedding: 64
  dropout: 0.3
  input_dropout: 0.2

trainer:
  optimizer: adamw
  schedule: cosine
  min_steps: 10000
  lr: 0.004
  weight_decay: 0.05
  label_smoothing: 0.1
