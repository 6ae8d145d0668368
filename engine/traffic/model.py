"""The entry points of the traffic model. docs/methods/traffic-model.md explains it."""

from numpy.typing import ArrayLike

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.traces.kernel import Kernel
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.traffic.addresses import address_workload
from gematlas.engine.traffic.hierarchy import Hierarchy
from gematlas.engine.traffic.history import SetWatcher
from gematlas.engine.traffic.options import DEFAULTS, Options, Order, Progress
from gematlas.engine.traffic.replay import Replay
from gematlas.engine.traffic.results import Counts, SetHistory, Traffic
from gematlas.engine.traffic.schedule import modelled_batches, schedule_of
from gematlas.engine.traffic.summary import counts_of, traffic_of
from gematlas.engine.traffic.traced_order import traced_batches
from gematlas.engine.traffic.workload import Workload

_TRACED_ORDER = (
    "Requests are replayed as they were recorded, which is not as they run untraced. No reads are merged."
)


def explain(
    atlas: Atlas,
    addresses: ArrayLike,
    sms: ArrayLike | None = None,
    size: ArrayLike = LINE,
    stores: ArrayLike = False,
) -> Traffic:
    """Runs accesses through the atlas's caches, which start empty, and returns their traffic and its causes.

    `addresses` are virtual byte addresses, in the order of issue. Each access is one request of a warp, and
    covers `size` bytes. `sms` names the SM that makes it; by default, the SMs take turns. `sms`, `size` and
    `stores` are each one value, or an array with a value for each address.
    """
    return explain_addresses(atlas, "addresses", addresses, sms, size, stores)


def explain_addresses(
    atlas: Atlas,
    name: str,
    addresses: ArrayLike,
    sms: ArrayLike | None = None,
    size: ArrayLike = LINE,
    stores: ArrayLike = False,
    options: Options = DEFAULTS,
    progress: Progress | None = None,
) -> Traffic:
    """Does what `explain` does, with a name for the result, options and progress."""
    hierarchy = Hierarchy(atlas, options.control)
    return _explained(
        hierarchy, address_workload(hierarchy, name, addresses, sms, size, stores), options, progress
    )


def explain_kernel(
    atlas: Atlas, kernel: Kernel, options: Options = DEFAULTS, progress: Progress | None = None
) -> Traffic:
    """Returns the traffic of a traced kernel or a pattern, with its causes."""
    hierarchy = Hierarchy(atlas, options.control)
    return _explained(hierarchy, _kernel_workload(hierarchy, kernel, options.order), options, progress)


def count_traffic(
    atlas: Atlas, kernel: Kernel, options: Options = DEFAULTS, progress: Progress | None = None
) -> Counts:
    """Returns the same counts as `explain_kernel`, sooner and without their causes."""
    hierarchy = Hierarchy(atlas, options.control)
    replay = Replay(hierarchy, _kernel_workload(hierarchy, kernel, options.order), causes=False)
    replay.run(options.threads, progress)
    return counts_of(replay)


def set_history(
    atlas: Atlas,
    kernel: Kernel,
    slice_: int,
    set_: int,
    start: int = 0,
    count: int = 256,
    options: Options = DEFAULTS,
    progress: Progress | None = None,
) -> SetHistory:
    """Replays the kernel, and returns up to `count` of the accesses to one L2 set, from number `start`."""
    hierarchy = Hierarchy(atlas, options.control)
    watcher = SetWatcher(hierarchy, slice_, set_, start, count)
    replay = Replay(hierarchy, _kernel_workload(hierarchy, kernel, options.order), causes=False)
    replay.run(options.threads, progress, watcher.watch)
    return watcher.history()


def _explained(
    hierarchy: Hierarchy, workload: Workload, options: Options, progress: Progress | None
) -> Traffic:
    replay = Replay(hierarchy, workload, causes=True)
    replay.run(options.threads, progress)
    assert replay.classifier is not None
    return traffic_of(replay, replay.classifier)


def _kernel_workload(hierarchy: Hierarchy, kernel: Kernel, order: Order) -> Workload:
    requests = int(kernel.block_requests.sum())
    if order is Order.TRACED:
        return Workload(
            kernel, requests, traced_batches(kernel, hierarchy), (_TRACED_ORDER,), merges_reads=False
        )
    return Workload(
        kernel, requests, modelled_batches(kernel, schedule_of(kernel, hierarchy)), (), merges_reads=True
    )
