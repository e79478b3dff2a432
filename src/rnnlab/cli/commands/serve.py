"""`rnnlab serve`."""

import os
from argparse import Namespace

from rnnlab.cli.loading import load_predictor
from rnnlab.config.options import ServeOptions
from rnnlab.utils.extras import require_extra


def serve_model(arguments: Namespace) -> int:
    predictor, options = load_predictor(ServeOptions, arguments.positional)
    with require_extra("serve", "`rnnlab serve`"):
        from rnnlab.inference.server.access import TOKEN_VARIABLE
        from rnnlab.inference.server.listener import serve_predictor
    serve_predictor(predictor, options.host, options.port, os.environ.get(TOKEN_VARIABLE) or None)
    return 0
