import math
from pathlib import Path

import pytest

import rnnlab
from tests.helpers.datasets import TINY, create_task_case


@pytest.fixture(scope="module")
def language_model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("language")
    run = rnnlab.train(*create_task_case("language", directory).overrides, *TINY, f"out={directory / 'run'}")
    return rnnlab.load(run.folder)


@pytest.mark.parametrize("sampling", ["random", "sequential"])
@pytest.mark.parametrize("tokens", ["char", "word"])
def test_a_language_model_learns_and_scores_each_token_once(tokens, sampling, cli):
    text = "one two three, four five.\n" * 1000
    Path("a.txt").write_text(text, "utf-8")
    overrides = f"task.tokens={tokens} task.sampling={sampling} task.window=12 model.hidden=32 trainer.epochs=6"
    result = cli.run_json("train", "task=language", "task.path=a.txt", *overrides.split())
    test = result["test"]
    assert test["perplexity"] == pytest.approx(math.exp(test["loss"]))
    assert test["perplexity"] < 1.2 < result["baseline"]["perplexity"] < result["baseline"]["uniform_perplexity"]
    assert cli.run_json("eval", "path=a.txt")["examples"] == (len(text) if tokens == "char" else 1000 * 8)
    assert cli("generate", "prompt=one two", "temperature=0", "length=40").out.startswith(text[:40])


def test_top_k_and_top_p_reduce_to_greedy_decoding(language_model):
    greedy = language_model.generate("the", temperature=0, length=50)
    assert language_model.generate("the", top_k=1, length=50) == greedy
    assert language_model.generate("the", top_p=1e-6, length=50) == greedy


def test_the_seed_determines_the_sample_on_any_engine(language_model):
    reference_model = rnnlab.load(language_model.path, "model.engine=loop")
    assert reference_model.generate(seed=1, length=60) == language_model.generate(seed=1, length=60)
    assert language_model.generate(seed=1) == language_model.generate(seed=1) != language_model.generate(seed=2)


def test_length_counts_the_tokens_after_the_whole_prompt(language_model):
    prompt = "☃ the film " * 100
    text = language_model.generate(prompt, length=300, temperature=50)
    assert text.startswith(prompt)
    assert len(text) == len(prompt) + 300
