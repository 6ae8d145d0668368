"""Kernels as the memory accesses that they make, and the trace files that hold them."""

from gematlas.atlas_data.traces.format import TraceError
from gematlas.atlas_data.traces.reading import Trace, bundled_traces, is_trace, open_trace

__all__ = ["Trace", "TraceError", "bundled_traces", "is_trace", "open_trace"]
