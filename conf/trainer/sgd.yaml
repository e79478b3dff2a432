# SGD with momentum, at a constant learning rate.
optimizer: sgd
lr: 0.05
schedule: constant
weight_decay: 0.0
