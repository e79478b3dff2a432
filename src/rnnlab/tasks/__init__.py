"""One module for each kind of task: its preprocessor, model, loss, metrics, baseline and predictions."""
