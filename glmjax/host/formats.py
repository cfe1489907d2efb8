"""The name and version with which glmjax's own JSON files begin."""

from pathlib import Path
from typing import NamedTuple


class FileFormat(NamedTuple):
    """One kind of file. `description` finishes the message "PATH is not ..." for a file of another kind."""

    name: str
    version: int
    description: str

    def header(self) -> dict[str, object]:
        """Return the first fields of such a file."""
        return {"format": self.name, "version": self.version}

    def check(self, path: Path, fields: object) -> None:
        """Refuse the parsed JSON of a file of another kind or version."""
        if not isinstance(fields, dict) or fields.get("format") != self.name:
            raise ValueError(f"{path} is not {self.description}")
        if (found := fields.get("version")) != self.version:
            raise ValueError(
                f"{path} has format version {found!r:.20}, but this glmjax reads {self.version}; upgrade glmjax"
            )
