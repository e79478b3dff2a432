# @package _global_
# 3, n zeros, n ones, 2: learn to count. It needs no data, and is the default.
task:
  name: counting
  kind: counting
  source: counting
  tokens: char
  examples: 4000

model:
  cell: lstm
  hidden: 16
  # With the input and forget gates at 1, the cell state is the sum of its inputs. A wide embedding
  # saturates that input at exactly 1 or -1, so the sum doesn't drift on long sequences.
  gate_bias: 30.0
  embedding: 512

trainer:
  lr: 0.01
  batch_size: 20
  epochs: 20
