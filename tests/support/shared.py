"""Lets all tests and all xdist workers of one run share a probed twin."""

import functools
import hashlib
import os
import pickle
from pathlib import Path

from filelock import FileLock

FOLDER_VARIABLE = "GEMATLAS_TEST_SHARED"
"""tests/conftest.py sets this before the workers start, and removes the folder after the run."""


def shared(make):
    """Works like `functools.cache`, across processes. The arguments need a stable `repr`."""

    @functools.cache
    @functools.wraps(make)
    def load_or_make(*arguments, **keywords):
        if FOLDER_VARIABLE not in os.environ:
            return make(*arguments, **keywords)
        call = repr((make.__module__, make.__qualname__, arguments, keywords))
        path = Path(os.environ[FOLDER_VARIABLE], hashlib.sha256(call.encode()).hexdigest())
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                path.write_bytes(pickle.dumps(make(*arguments, **keywords)))
            return pickle.loads(path.read_bytes())

    return load_or_make
