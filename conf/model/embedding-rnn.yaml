# An embedding, then a plain tanh RNN.
cell: tanh
embedding: 64
init: orthogonal
