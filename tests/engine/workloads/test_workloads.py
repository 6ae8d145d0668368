import hashlib
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from gematlas.engine.simulator.study.ptx import compile_program
from gematlas.engine.workloads import scored
from gematlas.engine.workloads.case import WrongOutputError
from gematlas.engine.workloads.catalogue import WORKLOADS
from gematlas.engine.workloads.workload import Group, Reach


@pytest.mark.parametrize("workload", WORKLOADS.values(), ids=WORKLOADS)
def test_a_case_fits_its_kernels_and_fails_unless_they_run(workload):
    case, program = workload.case(), compile_program(workload.source, 90)
    for launch in case.launches:
        parameters = re.search(rf"\.entry {launch.kernel}\((.*?)\)", program.ptx, re.DOTALL)[1]
        kinds = [re.sub("[usb]", "i", kind) for kind in re.findall(r"\.param \.(\w+)", parameters)]
        assert kinds == [
            "i64" if isinstance(value, str) else "f32" if isinstance(value, np.float32) else "i32"
            for value in launch.arguments
        ]
        assert {value for value in launch.arguments if isinstance(value, str)} <= set(case.buffers)
    if workload.group is not Group.MICRO:
        assert (case.moved_bytes > 30e6) == (workload.reach is Reach.STREAMING)
        assert not re.search(r"\b(red\.|bf16|cp\.async|mma\.)|\|%p", program.ptx), "the simulator lacks these"
        with pytest.raises(WrongOutputError):
            case.check(case.outputs(case.arena()))


@pytest.mark.parametrize("wrong", [np.nan, np.inf, 7.0])
def test_one_wrong_value_is_caught(wrong):
    case = WORKLOADS["rms_norm"].case()
    out = case.expected["out"].values.copy()
    case.check({"out": out})
    out[3, 5] = wrong
    with pytest.raises(WrongOutputError, match=r"1 of the 524288 values of `out` .* element 6149"):
        case.check({"out": out})


def test_a_missing_output_is_caught():
    with pytest.raises(WrongOutputError, match="`y` is missing"):
        WORKLOADS["spmv"].case().check({})


def test_a_digest_follows_the_code_and_the_data_alone():
    workload = WORKLOADS["spmv"]
    case = workload.case()
    assert workload.digest(case) == workload.digest(workload.case())
    assert workload.digest(case) != replace(workload, file="routing").digest(case)
    assert workload.digest(case) != workload.digest(replace(workload, name="other").case())


def test_the_held_out_half_is_the_blind_draw():
    ordered = sorted(scored.WORKLOADS, key=lambda each: (each.reach, each.group, each.family, each.name))
    for pair in zip(ordered[::2], ordered[1::2], strict=True):
        drawn, other = sorted(pair, key=lambda each: hashlib.sha256(each.name.encode()).digest())
        assert (drawn.held_out, other.held_out) == (True, False)


def test_both_halves_hold_as_many_of_each_kind():
    held, tuning = (
        Counter((each.group, each.reach) for each in scored.WORKLOADS if each.held_out is half)
        for half in (True, False)
    )
    assert held == tuning
    assert held[Group.LLM, Reach.STREAMING] == held[Group.LLM, Reach.REUSING] == 1
