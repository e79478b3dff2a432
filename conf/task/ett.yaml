# @package _global_
# A transformer station's seven hourly channels (ETTh1): 336 hours → the next 96.
defaults:
  - forecast
  - _self_

task:
  name: ett
  source: etth1
  horizon: 96
  split_at: '8640,11520,14400'  # the usual 12, 4 and 4 months of 30 days
