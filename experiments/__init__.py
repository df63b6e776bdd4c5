"""Scripts that measure the models: speed, sweeps and the result tables."""
