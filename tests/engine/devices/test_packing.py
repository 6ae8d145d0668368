import numpy as np
import pytest

from gematlas.atlas_data.cache.operations import Op
from gematlas.engine.devices.cuda.packing import pack
from gematlas.engine.devices.program import Pace, Program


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
    packed = pack([program], [1024], 4, concurrent=False)
    (wave,) = packed.waves
    assert (wave.jobs > 0).tolist() == [False, True, False, True]
    assert list(unpack(packed.words, wave.jobs[3])) == [
        (Op.ATOMIC, 3, Pace.TIMED, [32, far]),
        (Op.LOAD, 1, Pace.BULK, [256, 384, 512]),
    ]


def test_only_concurrent_programs_on_different_sms_share_a_launch():
    programs = [Program().then(Op.LOAD, sm, Pace.TIMED, [0]) for sm in (0, 1, 0)]
    assert len(pack(programs, [1024] * 3, 2, concurrent=True).waves) == 2
    assert len(pack(programs, [1024] * 3, 2, concurrent=False).waves) == 3


def test_a_large_table_stays_out_of_shared_memory_and_is_uploaded_once():
    table = np.arange(10_000) * 128
    packed = pack([Program(table).over(Op.LOAD, 0, Pace.BULK) for _ in range(2)], [1024] * 2, 1, False)
    assert packed.waves[0].shared_bytes < 1024
    assert len(packed.words) < 10_100
