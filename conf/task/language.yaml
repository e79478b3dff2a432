# @package _global_
# Your own text, a file or a directory → the next character or word. Give task.path.
task:
  name: language
  kind: language
  vocab_size: 10000
  window: 32

model:
  cell: lstm
  hidden: 256
  embedding: 128
  head: mlp

trainer:
  optimizer: adamw
  schedule: cosine
  lr: 0.006
  weight_decay: 0.2
  batch_size: 32
