# @package _global_
# Surnames → their language, one of 18.
defaults:
  - classify
  - _self_

task:
  name: names
  source: surnames
  tokens: char

model:
  hidden: 96
  ngrams: 4
  input_dropout: 0.3

trainer:
  batch_size: 64
  epochs: 18
