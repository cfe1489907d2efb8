"""Language-model scoring: overlapping windows and last words."""
