# Adam at a constant learning rate.
optimizer: adam
lr: 0.001
schedule: constant
weight_decay: 0.0
