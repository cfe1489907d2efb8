"""Scripts that train a tiny GLM. Run `python -m examples.train` or `python -m examples.flax_train` in a checkout."""
