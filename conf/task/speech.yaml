# @package _global_
# Spoken digits: 3,000 recordings by six speakers. Needs rnnlab[audio].
defaults:
  - classify

task:
  name: speech
  source: spoken-digits

model:
  stride: 2

trainer:
  min_steps: 2000
