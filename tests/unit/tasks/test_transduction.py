import itertools
from pathlib import Path

import torch

import rnnlab
from rnnlab.backends.packing import PackedLayout
from rnnlab.models.decoding import beam_search
from rnnlab.models.seq2seq import END_ID
from tests.helpers.datasets import TINY, create_task_case, write_rows


def test_any_reference_answer_is_correct(cli, tmp_path):
    words = ["".join(letters) for length in (2, 3, 4) for letters in itertools.product("abcd", repeat=length)]
    rows = [(word, " ".join(word.upper()[::-1]) + suffix) for word in words for suffix in (" X", " Y Y")]
    path = write_rows(tmp_path / "a.tsv", rows, sep="\t")
    overrides = "model.hidden=48 model.dropout=0 model.input_dropout=0 trainer.epochs=25 trainer.lr=0.01 out=run"
    result = cli.run_json("train", "task=transduce", f"task.path={path}", *overrides.split())
    assert result["test"]["examples"] == 34
    assert result["test"]["exact_match"] > 0.9
    assert cli("predict", "text=abcd", "task.beam=1").out in ("D C B A X\n", "D C B A Y Y\n")
    assert "Attention" in Path("run/report.html").read_text("utf-8")


def test_wide_beam_finds_the_argmax_sequence(tmp_path):
    predictor = rnnlab.load(rnnlab.train(*create_task_case("transduce", tmp_path).overrides, *TINY).folder)
    inputs = torch.tensor([2, 5, 3])
    layout = PackedLayout.dense(3, 1)

    def compute_log_likelihood(answer):
        decoder_layout = PackedLayout.dense(len(answer) + 1, 1)
        logits = predictor.model(inputs, layout, torch.tensor([END_ID, *answer]), decoder_layout, torch.tensor([0]))
        targets = [*answer, END_ID][:2]  # at the length limit, ending costs nothing
        return logits.log_softmax(1)[range(len(targets)), targets].sum()

    symbol_ids = range(2, predictor.task.preprocessor.target.output_size)
    answers = [list(answer) for length in range(3) for answer in itertools.product(symbol_ids, repeat=length)]
    with torch.no_grad():
        expected = max(answers, key=compute_log_likelihood)
        assert beam_search(predictor.model, inputs, layout, 100, torch.tensor([2])) == [expected]
