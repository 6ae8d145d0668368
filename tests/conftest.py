"""What all tests share: Qt draws off screen, and tests that need a card or a simulator skip, saying why."""

import functools
import os
import tempfile

import pytest
from hypothesis import settings

from tests.support.shared import FOLDER_VARIABLE
from tests.support.slow import is_slow

pytest_plugins = ["tests.support.sshd"]

os.environ["QT_QPA_PLATFORM"] = "offscreen"
os.environ["GEMATLAS_TRACEBACK"] = "1"
# The tests' matrices are small, and thread pools only fight over the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# Every run tries the same examples, however busy the machine is.
settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    """Explains a missing system library before pytest-qt imports Qt and ends in a traceback."""
    from gematlas.app.support.qt_check import QtError, require_drawing

    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="gematlas-tests-")
        config.add_cleanup(folder.cleanup)
        os.environ[FOLDER_VARIABLE] = folder.name
    try:
        require_drawing()
    except QtError as error:
        raise pytest.UsageError(str(error)) from error


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """Files that are named run in this process, since starting workers would take longer than most files."""
    return 0 if all(name.partition("::")[0].endswith(".py") for name in config.args) else None


@pytest.fixture(autouse=True, scope="session")
def bundled_atlases_are_parsed_once():
    """Parsing one takes most of a second, and an atlas is read-only, so all tests of a process share it."""
    from gematlas.atlas_data.store import atlas_files

    parse, parse_once = atlas_files.decode, functools.cache(atlas_files.decode)
    bundled = {str(atlas_files.resolve(name)) for name in atlas_files.bundled_names()}

    def decode(content, name, *known):
        return parse_once(content, name) if name in bundled and not known else parse(content, name, *known)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(atlas_files, "decode", decode)
        yield


@functools.cache
def _why_no_gpu():
    from gematlas.atlas_data import GemAtlasError
    from gematlas.engine.devices.opening import cuda_cards

    try:
        cuda_cards()
    except GemAtlasError as error:
        return str(error)
    return ""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Runs first, so that `-m` sees the markers."""
    for item in items:
        if is_slow(item.nodeid):
            item.add_marker(pytest.mark.slow)
        if item.get_closest_marker("gpu") and _why_no_gpu():
            item.add_marker(pytest.mark.skip(reason=f"needs an NVIDIA card: {_why_no_gpu()}"))
        if item.get_closest_marker("accelsim") and not os.environ.get("GEMATLAS_ACCEL_SIM"):
            reason = "needs Accel-Sim 1.x: set GEMATLAS_ACCEL_SIM to its accel-sim.out"
            item.add_marker(pytest.mark.skip(reason=reason))
