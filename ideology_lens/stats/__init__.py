"""Ridge regression, ranks, folds and intervals, as pure functions of tensors."""
