"""`rnnlab tune`: a hyperparameter search with Optuna, stored as a sweep."""
