"""Prompts with blanks, and the decoding that fills them."""
