from dataclasses import replace

import numpy as np
import pytest

from gematlas.atlas_data.cache.operations import Op
from gematlas.engine.devices.batch import Batch
from gematlas.engine.devices.cuda import packing
from gematlas.engine.devices.program import Pace, Program
from tests.support.atlases import CARD


def pack(programs, sms, concurrent):
    return packing.pack(Batch(programs), replace(CARD, sms=sms, shared_bytes_per_block=1024), concurrent)


def unpack(words, position):
    """The accesses of a job, read as kernels/program.cu reads them."""
    steps, count, table, _, wide = words[position : position + 5].tolist()
    entries = words[table:].view(np.uint64) if wide else words[table:]
    for first, length, stride, rest in words[steps : steps + 4 * count].reshape(-1, 4).tolist():
        offsets = first + stride * np.arange(length) if stride else entries[first : first + length]
        yield rest >> 16 & 255, rest & 0xFFFF, rest >> 24, (4 * offsets.astype(np.int64)).tolist()


@pytest.mark.parametrize("far", [4096, 1 << 45])
def test_a_job_holds_its_program(far):
    program = Program().then(Op.ATOMIC, 3, Pace.TIMED, [32, far]).sweep(Op.LOAD, 1, Pace.BULK, 256, 3, 128)
    packed = pack([program], 4, concurrent=False)
    (wave,) = packed.waves
    assert (wave.jobs > 0).tolist() == [False, True, False, True]
    assert list(unpack(packed.words, wave.jobs[3])) == [
        (Op.ATOMIC, 3, Pace.TIMED, [32, far]),
        (Op.LOAD, 1, Pace.BULK, [256, 384, 512]),
    ]


def test_every_job_of_a_batch_holds_its_own_program():
    rng, shared = np.random.default_rng(0), np.arange(7) * 128
    programs = []
    for sm in range(40):
        table = shared if sm % 3 == 0 else 4 * rng.integers(1 << (40 if sm % 5 == 0 else 20), size=sm + 2)
        program = Program(table).over(Op.LOAD, sm, Pace.SERIAL, 1).sweep(Op.STORE, sm, Pace.BULK, 64, sm, 32)
        programs.append(program.over(Op.ATOMIC, sm, Pace.TIMED))
    packed = pack(programs, 40, concurrent=True)
    (wave,) = packed.waves
    for sm, program in enumerate(programs):
        steps = [offsets for *_, offsets in unpack(packed.words, wave.jobs[sm])]
        sweeps = [list(range(64, 64 + 32 * sm, 32))] if sm else []
        assert steps == [program.table[1:].tolist(), *sweeps, program.table.tolist()]
        assert packed.words[wave.jobs[sm] + 6] + len(program.table) == packed.result_ends[sm]
    in_order = [at for job in wave.jobs for *_, offsets in unpack(packed.words, job) for at in offsets]
    assert Batch(programs).offsets(slice(None)).tolist() == in_order


def test_only_concurrent_programs_on_different_sms_share_a_launch():
    programs = [Program().then(Op.LOAD, sm, Pace.TIMED, [0]) for sm in (0, 1, 0)]
    assert len(pack(programs, 2, concurrent=True).waves) == 2
    assert len(pack(programs, 2, concurrent=False).waves) == 3


def test_a_large_table_stays_out_of_shared_memory_and_is_uploaded_once():
    table = np.arange(10_000) * 128
    packed = pack([Program(table).over(Op.LOAD, 0, Pace.BULK) for _ in range(2)], 1, False)
    assert packed.waves[0].shared_bytes < 1024
    assert len(packed.words) < 10_100
