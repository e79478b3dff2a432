"""The defaults' test scores as the mean of three seeds, beside a TF-IDF SVM tuned on the same split.

python -m benchmarks.scores                                   # the table in docs/results.md
python -m benchmarks.scores "task=classify task.path=FILE"    # any other rows

It needs scikit-learn: pip install ".[bench]". fastText is included if it is installed.
"""

import importlib.util
import json
import shlex
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import RNNLAB_COMMAND, run_process
from rnnlab.config.compose import Composer
from rnnlab.config.overrides import parse_overrides
from rnnlab.data.preprocessing.tokenizer import Tokenizer
from rnnlab.tasks.preparation import load_splits, prepare_data

DEFAULT_ROWS = [f"task={name}" for name in ("image", "news", "imdb", "names", "shakespeare", "counting")]


def run_training(overrides, seed):
    """Return the result and the seconds of one run."""
    with tempfile.TemporaryDirectory() as directory:
        process = run_process([*RNNLAB_COMMAND, "train", *overrides, f"seed={seed}", f"out={directory}", "--json"])
        return json.loads(process.output), process.seconds


def select_on_validation(scores):
    """Return the test score of the (validation, test) pair with the best validation score."""
    return max(scores, key=lambda pair: pair[0])[1]


def score_svm(splits, unit):
    """Return the test accuracy of the n-gram range and cost that do best on validation."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.svm import LinearSVC

    scores = []
    for max_ngram in (2, 3, 4) if unit == "char" else (1, 2):
        vectorizer = TfidfVectorizer(analyzer=unit, ngram_range=(1, max_ngram), sublinear_tf=True)
        features = vectorizer.fit_transform(splits.train.inputs)
        held_out = [(vectorizer.transform(split.inputs), split.targets) for split in (splits.val, splits.test)]
        for cost in (0.3, 1, 3):
            model = LinearSVC(C=cost, random_state=0).fit(features, splits.train.targets)
            scores.append([model.score(*split) for split in held_out])
    return select_on_validation(scores)


def score_fasttext(splits, unit):
    """Return the test accuracy of the n-gram length and learning rate that do best on validation."""
    import fasttext

    tokenizer = Tokenizer(unit, lowercase=True)
    scores = []
    with tempfile.TemporaryDirectory() as directory:
        for name, split in splits.by_name.items():
            lines = (
                f"__label__{'_'.join(label.split())} {' '.join(tokenizer.split(text))}\n"
                for text, label in zip(split.inputs, split.targets, strict=True)
            )
            Path(directory, name).write_text("".join(sorted(lines, key=lambda line: hash(line[::-1]))), "utf-8")
        for max_ngram in (2, 3, 4) if unit == "char" else (2,):
            for lr in (0.2, 0.5):
                model = fasttext.train_supervised(
                    f"{directory}/train", epoch=20, lr=lr, wordNgrams=max_ngram, dim=32, thread=1, verbose=0
                )
                scores.append([model.test(f"{directory}/{name}")[1] for name in ("val", "test")])
    return select_on_validation(scores)


def score_peers(overrides):
    """Return each peer's test accuracy, for text classification."""
    config = Composer().compose(parse_overrides(overrides))
    splits = load_splits(config)
    if config.task.kind != "classify" or not isinstance(splits.train.inputs[0], str):
        return {}
    unit = prepare_data(config, splits).task_config.tokens
    scores = {"SVM": score_svm(splits, unit)}
    if importlib.util.find_spec("fasttext"):
        scores["fastText"] = score_fasttext(splits, unit)
    return scores


def main(rows):
    for row in rows:
        overrides = shlex.split(row)
        results, seconds = zip(*(run_training(overrides, seed) for seed in range(3)), strict=True)
        metric = results[0]["metric"]
        scores = [result["test"][metric] for result in results]
        baseline = results[0]["baseline"]
        peers = {baseline["name"]: baseline.get(metric, float("nan"))} | score_peers(overrides)
        print(
            f"{row}: {metric} {statistics.mean(scores):.4f} ({', '.join(f'{score:.4g}' for score in scores)}) in "
            f"{statistics.median(seconds):.0f} s; {', '.join(f'{name} {score:.4f}' for name, score in peers.items())}"
        )
        other_metrics = [name for name in results[0]["test"] if name not in (metric, "examples")]
        means = (f"{name} {statistics.mean(result['test'][name] for result in results):.4g}" for name in other_metrics)
        print(f"    also {', '.join(means)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or DEFAULT_ROWS)
