"""The files of a corpus that `prepare` wrote, and how they are held to its hashes and checksums."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from glmjax.host.atomic import naming_errors, replacing
from glmjax.host.corpus.arrays import damaged, mapped
from glmjax.host.corpus.checksums import ChecksumGuard, Guard, HashGuard, checked, checksums, count_blocks
from glmjax.host.corpus.manifest import APPENDED_IDS, Manifest, hash_file, hash_json

CHECKED_BYTES = 2**25
"""The largest array that is checked whole before a run reads it."""


class PreparedFiles:
    """A manifest's arrays by suffix, mapped into memory and guarded. Opening reads none of them."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self._folder, self._manifest = folder, manifest
        shapes = {
            "bin": (np.dtype(manifest.dtype).newbyteorder("<"), manifest.tokens),
            "starts": (np.dtype("<i8"), manifest.documents + 1),
            "lines": (np.dtype("<i8"), manifest.documents),
        }
        if "mask" in manifest.sha256:
            shapes["mask"] = np.dtype("u1"), manifest.tokens
        self.arrays = {suffix: mapped(self.path(suffix), *shape) for suffix, shape in shapes.items()}
        self._header = bytes.fromhex(hash_json(manifest.sha256))
        self._guards = self._checksum_guards() or self._hash_guards()

    def path(self, suffix: str) -> Path:
        """Return where one of the files lies."""
        return self._folder / f"{self._manifest.prefix}.{suffix}"

    def _checksum_guards(self) -> list[Guard]:
        """Return none unless the `.sums` file is there, and was made for these arrays."""
        counts = (4 * count_blocks(array.nbytes) for array in self.arrays.values())
        edges, path = list(itertools.accumulate(counts, initial=len(self._header))), self.path("sums")
        stored = mapped(path, np.uint8) if path.is_file() else None
        if stored is None or len(stored) != edges[-1] or stored[: edges[0]].tobytes() != self._header:
            return []
        return [
            ChecksumGuard(self.path(suffix), array, stored[start:stop].view("<u4"))
            for (suffix, array), start, stop in zip(self.arrays.items(), edges, edges[1:], strict=False)
        ]

    def _hash_guards(self) -> list[Guard]:
        manifest = self._manifest
        ids = manifest.tokenizer["size"] + APPENDED_IDS if manifest.tokenizer else 2**31
        limits = {"bin": ids, "starts": manifest.tokens + 1, "lines": 2**63, "mask": 2}
        return [
            HashGuard(self.path(suffix), array, manifest.sha256[suffix], limits[suffix])
            for suffix, array in self.arrays.items()
        ]

    def _sums(self) -> Iterator[bytes]:
        return itertools.chain([self._header], *map(checksums, self.arrays.values()))

    def check_small(self) -> None:
        """Check each array that is small enough to check at once."""
        for guard in self._guards:
            if guard.array.nbytes <= CHECKED_BYTES and not guard.sound:
                guard.check_all()

    def check_ends(self) -> None:
        """Refuse documents that do not cover the tokens."""
        if self.arrays["starts"][0] != 0 or self.arrays["starts"][-1] != self._manifest.tokens:
            raise damaged(self.path("starts"), f"it does not run from 0 to {self._manifest.tokens:,}")

    def check_hashes(self) -> None:
        """Compare every file with its hash in the manifest."""
        for suffix, sha256 in self._manifest.sha256.items():
            if hash_file(self.path(suffix)) != sha256:
                raise damaged(self.path(suffix), "its hash is not the one in the manifest")
        for guard in self._guards:
            guard.sound = True

    def has_sums(self) -> bool:
        """Say whether the `.sums` file is all that the arrays call for."""
        with (
            contextlib.suppress(FileNotFoundError),
            naming_errors(self.path("sums")),
            self.path("sums").open("rb") as file,
        ):
            return all(file.read(len(part)) == part for part in self._sums()) and not file.read(1)
        return False

    def write_sums(self) -> None:
        """Write the `.sums` file for arrays that are known to be sound. The caller keeps other writers out."""
        with replacing(self.path("sums"), locked=True) as file:
            file.writelines(self._sums())

    def line(self, document: int) -> int:
        """Return a document's line or record number in its source."""
        return int(checked(self.arrays["lines"], document, document + 1)[0])
