# @package _global_
# A few hundred made-up, model-labelled Chinese titles, for trying rnnlab offline.
defaults:
  - news
  - _self_

task:
  name: news-sample
  source: news-sample

# The recipe of task=classify, which suits few rows.
model:
  embedding: 64
  bigrams: 0
  input_dropout: 0.5

trainer:
  batch_size: null
  min_steps: 4000
  lr: 0.005
