import pytest

from tests.support.gestures import open_file


@pytest.fixture
def h100(window):
    """The window on the bundled H100."""
    open_file(window, "h100")
    return window
