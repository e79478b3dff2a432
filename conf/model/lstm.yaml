# An embedding, then an LSTM.
cell: lstm
embedding: 64
