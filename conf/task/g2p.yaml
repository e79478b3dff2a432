# @package _global_
# English spelling → pronunciation, from CMUdict.
defaults:
  - transduce
  - _self_

task:
  name: g2p
  source: cmudict
  lowercase: true

model:
  hidden: 192
  layers: 2
  dropout: 0.1
  input_dropout: 0.0

trainer:
  batch_size: 128
  epochs: 6
  lr: 0.006
