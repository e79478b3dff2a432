# A plain tanh RNN on one-hot or raw input, as torch.nn.RNN.
cell: tanh
