"""Products in bfloat16: by the processor's instructions where it has them, and otherwise by emulation."""

import functools

import llvmlite.binding
import pytest
import torch

from rnnlab.backends.cpu import backend
from rnnlab.backends.cpu.codegen.functions import define_function
from rnnlab.backends.cpu.codegen.target import Target, get_bfloat16_target
from rnnlab.backends.cpu.dispatch import apply_operation, use_target
from rnnlab.backends.cpu.kernels.matmul import multiply_transposed
from rnnlab.backends.cpu.operations.linear import Linear
from rnnlab.backends.cpu.runtime import compiler
from tests.backends.cpu.cases import assert_relatively_close, check_random_recurrent
from tests.helpers.datasets import TINY, create_task_case


@pytest.fixture
def bfloat16_target(monkeypatch):
    monkeypatch.setenv("RNNLAB_EMULATE_BF16", "1")
    return get_bfloat16_target()


@pytest.mark.parametrize("sizes", [(5, 1, 3), (37, 21, 70), (200, 531, 9), (300, 40, 600)], ids=str)
def test_products_round_their_operands_and_sum_in_float32(sizes, bfloat16_target):
    torch.manual_seed(0)
    row_count, input_size, output_size = sizes
    shapes = [(row_count, input_size), (output_size, input_size), (output_size,), (row_count, output_size)]
    inputs, weight, bias, grad = (torch.randn(shape, requires_grad=True) for shape in shapes)
    with use_target(bfloat16_target):
        (outputs,) = apply_operation(Linear(), inputs, weight, bias)
    actual = [outputs, *torch.autograd.grad(outputs, [inputs, weight, bias], grad)]
    x, w, g = (tensor.bfloat16().float() for tensor in (inputs, weight, grad))
    assert_relatively_close(actual, [x @ w.t() + bias, g @ w, g.t() @ x, grad.sum(0)], tolerance=1e-5)


@pytest.mark.parametrize("seed", [0, 1, 2, 4, 8])
def test_recurrence_is_close_to_float32(seed, bfloat16_target):
    with use_target(bfloat16_target):
        check_random_recurrent(seed, tolerance=0.03)


def test_training_loss_is_close_to_float32(cli, tmp_path, bfloat16_target):
    argv = ["train", *create_task_case("language", tmp_path).overrides, *TINY]
    float32_loss, bfloat16_loss = (
        cli.run_json(*argv, f"trainer.precision={name}")["val"]["loss"] for name in ("fp32", "bf16")
    )
    assert bfloat16_loss != float32_loss
    assert bfloat16_loss == pytest.approx(float32_loss, rel=0.02)


def test_processor_without_bfloat16_trains_in_float32_and_says_so(cli, monkeypatch):
    monkeypatch.setattr(backend, "get_bfloat16_target", lambda: None)
    assert "this CPU lacks. Using float32." in cli("train", "trainer.max_steps=1", "trainer.precision=bf16").err


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        (Target("x86_64-unknown-linux-gnu", "x86-64", "+avx512f,+avx512bw,+avx512vl,+avx512bf16", True), "vdpbf16ps"),
        (Target("aarch64-unknown-linux-gnu", "generic", "+neon,+bf16", True), "bfdot"),
    ],
    ids=["x86", "arm"],
)
def test_products_compile_to_the_dot_product_instruction(target, instruction, monkeypatch):
    machine_class = llvmlite.binding.TargetMachine
    monkeypatch.setattr(machine_class, "emit_object", lambda machine, module: machine.emit_assembly(module).encode())
    write = functools.partial(define_function, name="product", body=multiply_transposed.__wrapped__)
    assert instruction in compiler.compile_module(target, write).decode()
