# An embedding, then a GRU in each direction.
cell: gru
embedding: 64
bidirectional: true
