"""The sampler for `full_rows=True`, which takes just as much of a row's text as fills the width."""
