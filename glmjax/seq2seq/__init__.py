"""GLM's sequence-to-sequence fine-tuning and text infilling."""
