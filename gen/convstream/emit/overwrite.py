"""Replacing generated files, and never one that a user wrote or edited."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from convstream_hdl.errors import ConvstreamError


def digest(content: bytes) -> str:
    """Return a short hash of a file. It is blind to line endings, which version control may change."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]


def replace_files(folder: Path, files: Mapping[str, bytes], generated: Mapping[str, str] | None) -> None:
    """Put `files` in place of the earlier ones. The last of them is the index, which lists the others' digests.

    `generated` is that list from the folder's present index, if it has one.
    """
    try:
        ours = set()  # the files that convstream wrote and that nobody has edited since
        if generated is not None:
            present = (path for path in folder.iterdir() if path.name in generated and path.is_file())
            ours = {path.name for path in present if digest(path.read_bytes()) == generated[path.name]}
            ours.add(list(files)[-1])
        for name in files:
            if name not in ours and os.path.lexists(folder / name):
                raise ConvstreamError(
                    f"{folder / name} is not convstream's, or was edited: move it, or choose another folder"
                )
        folder.mkdir(parents=True, exist_ok=True)
        # All files are written before any is replaced, so a full disk leaves the earlier design whole.
        with TemporaryDirectory(dir=folder, prefix=".convstream-") as scratch:
            for name, content in files.items():
                Path(scratch, name).write_bytes(content)
            for name in files:
                os.replace(Path(scratch, name), folder / name)
        for name in ours - set(files):
            (folder / name).unlink()
    except OSError as error:
        raise ConvstreamError(f"cannot write the folder {folder}: {error.strerror}") from None
