"""Open an exported model."""

import json

import onnxruntime


def export_and_load(predictor):
    """Export `predictor` to model.onnx, and return its onnxruntime session and its parsed metadata."""
    predictor.export("model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    metadata = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    return session, metadata
