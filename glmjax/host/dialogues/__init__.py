"""Reads conversations, preference pairs and ready ids, in the shapes of the usual trainers, into one normal form."""

from glmjax.host.dialogues.forms import Completion, Dialogue, Example, Group, Json, Message, Tokenized, ToolCall
from glmjax.host.dialogues.groups import MAX_ANSWERS
from glmjax.host.dialogues.messages import MAX_MESSAGES
from glmjax.host.dialogues.read import for_fine_tuning, parse_dialogue, read_examples

__all__ = [
    "MAX_ANSWERS",
    "MAX_MESSAGES",
    "Completion",
    "Dialogue",
    "Example",
    "Group",
    "Json",
    "Message",
    "Tokenized",
    "ToolCall",
    "for_fine_tuning",
    "parse_dialogue",
    "read_examples",
]
