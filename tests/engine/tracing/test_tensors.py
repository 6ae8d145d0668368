"""Looking for a program's arrays must not change when its objects are freed."""

import weakref

from gematlas.engine.tracing.agent.gematlas_agent.tensors import extents


class CudaEvent:
    pass


def test_a_variables_old_value_is_freed_by_the_program_and_not_by_the_next_launch():
    event = CudaEvent()
    alive = weakref.ref(event)
    extents()
    event = CudaEvent()
    assert alive() is None


def test_a_program_that_holds_its_locals_keeps_them():
    size = 3
    arguments = locals()
    extents()
    assert arguments["size"] == size
