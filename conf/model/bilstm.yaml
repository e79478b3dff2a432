# An embedding, then an LSTM in each direction.
cell: lstm
embedding: 64
bidirectional: true
