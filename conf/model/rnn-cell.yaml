# A plain tanh RNN, run as a step-by-step loop over its cell.
cell: tanh
engine: loop
