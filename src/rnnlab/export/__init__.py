"""Export a trained model as one ONNX file. Requires the extra `onnx`.

To export a new part of a model, register one function:

- an input layer: `modules.add_input_layer`; a module of a head: `modules.add_module`;
- an encoder's or a target's metadata: `metadata.get_metadata`;
- a target's outputs: `outputs.add_outputs` and `outputs.compute_outputs`;
- a kind: an `Exporter` in `writer.EXPORTERS`.
"""
