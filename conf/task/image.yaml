# @package _global_
# Fashion-MNIST, read row by row. task.source=mnist selects MNIST.
task:
  name: image
  kind: classify
  source: fashion-mnist

model:
  cell: gru
  hidden: 96
  bidirectional: true
  embedding: 64
  pooling: mean_max
  head: mlp

trainer:
  optimizer: adamw
  schedule: cosine
  lr: 0.007
  warmup: 0.2
  weight_decay: 0.1
  label_smoothing: 0.1
  batch_size: 128
  epochs: 15
