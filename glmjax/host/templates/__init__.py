"""Templates, which turn the fields of a record into text, and the tokenizing of what they give."""
