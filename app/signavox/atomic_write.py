"""Atomic file replacement: a crash leaves either the previous content or the new content."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield an empty temporary file, which replaces `path` if the block does not raise."""
    temporary_path = path.with_name(f".signavox-{secrets.token_hex(8)}")
    try:
        temporary_path.touch(exist_ok=False)
        if path.exists():
            shutil.copymode(path, temporary_path)
        yield temporary_path
        with temporary_path.open("ab") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
