# An embedding, then a GRU.
cell: gru
embedding: 64
