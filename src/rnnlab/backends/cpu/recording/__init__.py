"""Record a whole training step as one plan, by running the model's own code once on placeholder tensors.

A tensor that depends on no trainable parameter is a host value: the torch calls that made it are repeated before each
run of the plan. Every other tensor is a plan value, which only kernels compute. A call on a plan value that has no
kernel raises `UntraceableError`, as does any use of a size that varies between batches, and the step then runs under
autograd.
"""
