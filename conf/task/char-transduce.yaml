# @package _global_
# Swap the vowels of a word, letter by letter. task.mapping sets the substitutions.
task:
  name: char-transduce
  kind: tag
  source: letter-swap
  tokens: char
  mapping:
    a: e
    e: o
    i: i
    o: u
    u: a

model:
  cell: gru
  hidden: 64
  embedding: 32

trainer:
  optimizer: adamw
  schedule: cosine
  lr: 0.01
  batch_size: 64
  epochs: 4
