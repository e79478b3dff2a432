"""Reverse-mode differentiation. The gradients are further nodes of the same graph."""

import math
from collections.abc import Callable, Sequence

from rnnlab.compiler.ir import Op
from rnnlab.compiler.proxy import Proxy, apply_op, select_le

# (gradient of the result, result, *operands) -> the gradient of each operand
_DERIVATIVES: dict[Op, Callable[..., Sequence[Proxy | None]]] = {
    Op.ADD: lambda grad, y, a, b: (grad, grad),
    Op.SUB: lambda grad, y, a, b: (grad, -grad),
    Op.MUL: lambda grad, y, a, b: (grad * b, grad * a),
    Op.DIV: lambda grad, y, a, b: (grad / b, -grad * y / b),
    Op.TANH: lambda grad, y, x: (grad * (1 - y * y),),
    Op.SIGMOID: lambda grad, y, x: (grad * (1 - y) * y,),
    Op.EXP: lambda grad, y, x: (grad * y,),
    Op.LOG: lambda grad, y, x: (grad / x,),
    Op.SQRT: lambda grad, y, x: (grad / (2 * y),),
    Op.SOFTPLUS: lambda grad, y, x: (grad * x.sigmoid(),),
    Op.ERF: lambda grad, y, x: (grad * (2 / math.sqrt(math.pi)) * (-x * x).exp(),),
    Op.SELECT_LE: lambda grad, y, a, b, *branches: (None, None, select_le(a, b, grad, 0), select_le(a, b, 0, grad)),
    Op.MEAN: lambda grad, y, x: (grad,),  # `grad` is already averaged over the units
}


def compute_gradients(outputs: Sequence[Proxy], output_grads: Sequence[Proxy]) -> dict[int, Proxy]:
    """Return the gradient of every node that `outputs` depend on, by node index.

    The gradient of a uniform node is averaged over the units, so that it is uniform too and is computed once per row.
    """
    graph = outputs[0].graph
    gradients: dict[int, Proxy] = {}

    def accumulate(index: int, grad: Proxy) -> None:
        gradients[index] = gradients[index] + grad if index in gradients else grad

    for output, grad in zip(outputs, output_grads, strict=True):
        accumulate(output.index, grad)
    for index in range(max(gradients), -1, -1):
        node = graph.nodes[index]
        if index not in gradients or not node.operands:
            continue
        grad = apply_op(Op.MEAN, gradients[index]) if index in graph.uniform_nodes else gradients[index]
        input_grads: Sequence[Proxy | None]
        if node.op is Op.PRODUCT:
            input_grads = [apply_op(Op.PRODUCT_TRANSPOSED, grad, value=int(node.value))]
        else:
            operands = [Proxy(graph, operand) for operand in node.operands]
            input_grads = _DERIVATIVES[node.op](grad, Proxy(graph, index), *operands)
        for operand, input_grad in zip(node.operands, input_grads, strict=True):
            if input_grad is not None:
                accumulate(operand, input_grad)
    return gradients
