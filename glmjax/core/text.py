"""Keeps users' text as text, wherever it is shown."""


def printable(text: str) -> str:
    """Spell out what a terminal or page would obey or hide: control, format and separator characters."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
