"""The steps keep their instructions through the real compiler."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from gematlas.atlas_data.model.schema import PIPELINE_STEPS
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.workloads.machine_code import listing
from gematlas.engine.workloads.pipelines import STEPS, audit

NAMED = {step.name: step for step in STEPS}


def compiler(architecture):
    return SimpleNamespace(disassemble=lambda source: listing(source, architecture))


def test_every_declared_step_is_timed():
    assert NAMED.keys() == PIPELINE_STEPS.keys()


@pytest.mark.parametrize(("name", "architecture"), [("lds_64", 75), ("mma", 80), ("wgmma_64", 90)])
def test_the_audit_passes_a_steps_own_instruction_and_no_other(name, architecture):
    audit(compiler(architecture), NAMED[name])

    with pytest.raises(InconclusiveError, match="made 0 DFMA instructions"):
        audit(compiler(architecture), replace(NAMED[name], opcode="DFMA"))
