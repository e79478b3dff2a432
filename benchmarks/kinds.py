"""Each kind's default model on its real data, against the same model on torch.nn and torch.optim."""

import copy
import functools

import torch

from benchmarks.timing import compare_with_torch, format_comparison
from rnnlab.backends.registry import get_backend
from rnnlab.config.compose import Composer
from rnnlab.config.overrides import parse_overrides
from rnnlab.experiments.setup import DataCache, create_trainer
from rnnlab.models.layers import prepare_model
from rnnlab.training.distributed import DistributedContext

TASK_NAMES = ("news", "adding", "shakespeare", "pos", "g2p", "ett")
MAX_TRANSDUCE_EXAMPLES = 1000  # beam search over the whole validation split takes many seconds


def time_task(overrides, **options):
    """Print the time of eight training steps, with their batches' assembly, and of evaluating the validation split."""
    config = Composer().compose(parse_overrides(overrides)).with_values({"model.ngrams": 0})
    data = DataCache().get(config)
    trainer = create_trainer(config, data.prepared, get_backend("fused"), DistributedContext(torch.device("cpu")))
    task = trainer.task
    model = trainer.model
    train = trainer.train
    val = trainer.val
    if config.task.kind == "transduce":
        val = task.preprocessor.transform(data.splits.val.take(range(min(len(val), MAX_TRANSDUCE_EXAMPLES))))
    torch_model = copy.deepcopy(model)
    prepare_model(torch_model, torch.device("cpu"), get_backend("native"))
    batch_rows = trainer.sample_batches(epoch=1)[:8]
    sparse_tables = [module.weight for module in torch_model.modules() if getattr(module, "sparse", False)]
    dense_parameters = [
        weight for weight in torch_model.parameters() if all(weight is not table for table in sparse_tables)
    ]
    torch_optimizers = [torch.optim.AdamW(dense_parameters, fused=True)]
    if sparse_tables:
        torch_optimizers.append(torch.optim.SparseAdam(sparse_tables))

    def train_rnnlab():
        model.train()
        for rows in batch_rows:
            trainer.train_step(train.get_batch(rows), None, lr=0.001, step=1000)

    def train_torch():
        torch_model.train()
        for rows in batch_rows:
            torch_model.zero_grad()
            task.compute_loss(torch_model, train.get_batch(rows), None).loss.backward()
            torch.nn.utils.clip_grad_norm_(dense_parameters, 1.0, foreach=True)
            for optimizer in torch_optimizers:
                optimizer.step()

    @torch.inference_mode()
    def evaluate(evaluated_model):
        task.evaluate(evaluated_model.eval(), val)

    comparisons = [(train_rnnlab, train_torch), [functools.partial(evaluate, peer) for peer in (model, torch_model)]]
    columns = "".join(format_comparison(*compare_with_torch(*pair, **options)) for pair in comparisons)
    print(f"{f'{config.task.kind} ({config.task.name})':24}{columns}", flush=True)


def main():
    print(f"{'':24}{'8 training steps':>28}{'predicting validation':>28}")
    print(f"{'':24}" + f"{'torch ms':>10}{'rnnlab ms':>10}{'':8}" * 2)
    for name in TASK_NAMES:
        time_task([f"task={name}"], rounds=3)
