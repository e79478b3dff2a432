"""The commands that use a trained model: `eval`, `predict`, `generate`, `inspect` and `export`."""

from argparse import Namespace
from pathlib import Path

from rnnlab.cli import predictions
from rnnlab.cli.console import print_json, print_message, print_tables
from rnnlab.cli.loading import get_input_path, load_predictor, open_records
from rnnlab.cli.streams import write_stdout
from rnnlab.config.keys import get_keys
from rnnlab.config.options import (
    EvalOptions,
    ExportOptions,
    GenerateOptions,
    InspectOptions,
    PredictOptions,
    SamplingOptions,
)
from rnnlab.errors import InputError
from rnnlab.reporting.tables import COMPONENT_LABELS, create_score_table
from rnnlab.runs.output_files import check_output_path, create_output_file, list_model_files
from rnnlab.utils.filesystem import expand_user_path
from rnnlab.utils.formatting import escape_control_characters


def evaluate_model(arguments: Namespace) -> int:
    predictor, options = load_predictor(EvalOptions, arguments.positional)
    if options.path and options.split != EvalOptions.split:
        raise InputError(f"split={options.split} has no effect: path= scores the whole file. Remove one.")
    evaluation = predictor.evaluate(options.split, options.path)
    if arguments.json:
        print_json(evaluation.metrics)
        return 0
    scores = {Path(options.path).name if options.path else options.split: evaluation.metrics}
    scores |= {COMPONENT_LABELS[name]: metrics for name, metrics in evaluation.components.items()}
    print_tables([*evaluation.exhibits, create_score_table(predictor.config.task.name, scores, evaluation.baseline)])
    return 0


def predict_inputs(arguments: Namespace) -> int:
    predictor, options = load_predictor(PredictOptions, arguments.positional)
    with open_records(predictor, options) as records:
        pairs = predictor.predict_records(records, options.batch_size)
        if options.out:
            protected = [get_input_path(predictor, options), *list_model_files(predictor.path, predictor.config)]
            with create_output_file(options.out, (".csv", ".jsonl"), protected) as path:
                pairs = predictions.echo_json(pairs) if arguments.json else pairs
                row_count = predictions.write_file(path, pairs, as_csv=options.out.lower().endswith(".csv"))
            print_message(f"Wrote {row_count:,} row(s) to {expand_user_path(options.out)}")
        elif arguments.json:
            predictions.print_as_json(pairs)
        else:
            predictions.print_as_text(pairs)
    return 0


def generate_text(arguments: Namespace) -> int:
    predictor, options = load_predictor(GenerateOptions, arguments.positional)
    tokens = predictor.stream(**{name: getattr(options, name) for name in get_keys(SamplingOptions)})
    if arguments.json:
        print_json({"text": "".join(tokens)}, indent=None)
        return 0
    for token in tokens:
        if not write_stdout(escape_control_characters(token), flush=True):
            break
    write_stdout("\n")
    return 0


def inspect_model(arguments: Namespace) -> int:
    predictor, options = load_predictor(InspectOptions, arguments.positional)
    with open_records(predictor, options) as records:
        record = next(records, None)
    if record is None:
        raise InputError("There is no input to inspect. Give text=... or path=FILE.")
    path = expand_user_path(options.out or predictor.path.with_name("inspect.html"))
    check_output_path(path, (".html", ".htm"), [options.path])
    figures = predictor.inspect(record.input, path)
    if arguments.json:
        print_json([figure.to_dict() for figure in figures], indent=None)
    else:
        print_tables(figures)
    print_message(f"Page with the hidden states over time: {path}")
    return 0


def export_model(arguments: Namespace) -> int:
    predictor, options = load_predictor(ExportOptions, arguments.positional)
    path = expand_user_path(options.out)
    predictor.export(path)
    if arguments.json:
        print_json({"out": str(path)}, indent=None)
    else:
        write_stdout(escape_control_characters(f"Wrote {path}, and verified it in onnxruntime.\n"))
    return 0
