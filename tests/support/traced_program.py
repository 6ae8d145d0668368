"""Plays the driver and the card for a program that is traced on stand_in_driver.cc.

Like the agent, it uses only the standard library. Its kernels write their records as the patch would.
"""

import ctypes
import itertools
import os
from contextlib import contextmanager
from pathlib import Path

from gematlas_agent import sanitizer as api
from gematlas_agent.buffers import Log

driver = ctypes.CDLL(os.environ["GEMATLAS_SANITIZER_LIBRARY"])
BASE, CONTEXT, MODULE = 0x7F00_0000_0000, 1, 2
LANE, EVENT, PAYLOAD = 11, 12, 14
grids = itertools.count(1)


def variable(name, kind=ctypes.c_int):
    return kind.in_dll(driver, name)


def fire(callback, data):
    driver.fire(*callback, ctypes.byref(data))


def start():
    cubin = ctypes.create_string_buffer(Path(os.environ["STAND_IN_CUBIN"]).read_bytes())
    fire(api.MODULE_LOADED, api.Module(CONTEXT, MODULE, len(cubin), ctypes.addressof(cubin)))
    fire(api.MEMORY_ALLOCATED[0], api.Memory(BASE, 1 << 30))
    fire(api.MEMORY_ALLOCATED[0], api.Memory(BASE + (1 << 30), 1 << 30))


def _launch(name, blocks):
    return api.Launch(
        CONTEXT, 3, 4, MODULE, 5, name.encode(), (blocks, 1, 1), (64, 1, 1), grid_id=next(grids)
    )


def _run(launch, blocks, lines):
    """The blocks take turns, and each loads its own `lines` consecutive lines."""
    address = variable("launch_log", ctypes.c_void_p).value
    while address and Log.from_address(address).grid_id != launch.grid_id:
        address = Log.from_address(address).earlier
    if address:
        log = Log.from_address(address)
        count = ctypes.c_uint64.from_address(log.count)
        words = (ctypes.c_uint64 * (2 * log.capacity)).from_address(log.records)
        for step in range(lines):
            for block in range(blocks):
                if count.value < log.capacity:
                    words[2 * count.value] = BASE // 128 + block * lines + step | 15 << 42 | 127 << 46
                    words[2 * count.value + 1] = block | block % 132 << 45 | log.launch << 54
                else:
                    log.overflowed = 1
                count.value += 1


def launch_with_events(name, events, blocks=2):
    """Each warp raises the events, which are an instruction's number and its lanes' addresses, or None."""
    fire(api.LAUNCH_BEGIN, data := _launch(name, blocks))
    if address := variable("launch_log", ctypes.c_void_p).value:
        log, records = Log.from_address(address), []
        for (instruction, lanes), block, warp in itertools.product(events, range(blocks), range(2)):
            layout = 1 << 63 | lanes.step if lanes else 0
            records += [2**32 - 1 | EVENT << 53 | warp << 57, block | instruction << 25 | log.launch << 54]
            records += [(lanes[0] + 256 * block + 128 * warp if lanes else 0) | PAYLOAD << 53, layout]
            for lane, at in enumerate(lanes or ()):
                records += [(at - lanes[0]) % 2**53 | LANE << 53 | lane << 57, layout]
        (ctypes.c_uint64 * len(records)).from_address(log.records)[:] = records
        ctypes.c_uint64.from_address(log.count).value = len(records) // 2
    fire(api.LAUNCH_END, data)


def launch(name, blocks=4, lines=8, meanwhile=lambda: None):
    fire(api.LAUNCH_BEGIN, data := _launch(name, blocks))
    _run(data, blocks, lines)
    meanwhile()
    fire(api.LAUNCH_END, data)


@contextmanager
def graph():
    """Gives a function that adds a node. As on a card, all nodes run after the last has been announced."""
    nodes = []

    def node(name, blocks=4, lines=8):
        nodes.append((_launch(name, blocks), blocks, lines))
        fire(api.NODE_BEGIN, api.NodeLaunch(6, 0, 7, api.KERNEL_NODE, nodes[-1][0]))

    fire(api.GRAPH_BEGIN, data := api.GraphLaunch(CONTEXT, 3, 4, 6, 0))
    yield node
    for arguments in nodes:
        _run(*arguments)
    fire(api.GRAPH_END, data)


start()
