"""The cache for exported models, compiled kernels and the baseline's virtual environment."""

import os
from pathlib import Path

CACHE_DIR = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "signavox-benchmarks"
