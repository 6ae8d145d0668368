"""What `gematlas verify` asks of the slice hash."""

import subprocess
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from gematlas.atlas_data.store import atlas_files
from gematlas.engine.devices.twin import Twin
from gematlas.engine.devices.twin.memory import physical
from gematlas.engine.measure import nsight
from gematlas.engine.measure.check import Outcome, Subject
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.probes.l2.slices import counters
from gematlas.engine.run.verify import checks_named, run_checks
from tests.support.planted_hashes import small_card

HEADER = '==PROF== Connected\n"ID","Kernel Name","Metric Name","Metric Unit","Metric Value"\n'


def verdicts(blueprint, tmp_path, device="cuda:0"):
    atlas = small_card()[1]
    atlas_files.save(atlas, tmp_path / "card.h5")
    subject = Subject(ProbeContext(Twin(blueprint, 3), atlas), tmp_path / "card.h5", device)
    return [verdict for _, verdict in run_checks(subject, checks_named(["l2.slice_hash"]), 0)]


def profile_with(monkeypatch, output):
    commands = []

    def run(command, **options):
        commands.append(command)
        return SimpleNamespace(stdout=output, stderr="")

    monkeypatch.setattr(nsight.shutil, "which", lambda name: name)
    monkeypatch.setattr(subprocess, "run", run)
    return commands


def counted(blueprint):
    """What the profiler would print for the launches that the check makes."""
    context, text = ProbeContext(Twin(blueprint, 4), small_card()[1]), HEADER
    for launch, program in enumerate(counters.atomic_programs(context)):
        counts = np.bincount(blueprint.l2.route(physical(context.buffer, program.table))) * len(program.steps)
        for name, count in (("max", counts.max()), ("sum", counts.sum())):
            text += f'"{launch}","program","lts__t_sectors_srcunit_tex_op_atom.{name}","sector","{count:,}"\n'
    return text


def with_look_alikes_mixed(blueprint):
    """In every second page, two slices that time alike change places."""

    def route(addresses):
        slices = blueprint.l2.route(addresses)
        return slices ^ (slices < 2) & addresses >> 21

    return replace(blueprint, l2=replace(blueprint.l2, route=route))


def test_a_right_hash_passes_both_checks(monkeypatch, tmp_path):
    blueprint = small_card()[0]
    commands = profile_with(monkeypatch, counted(blueprint))
    timing, counting = verdicts(blueprint, tmp_path)
    assert (timing.outcome, timing.tested) == (Outcome.PASSED, 20_000)
    assert (counting.outcome, counting.tested) == (Outcome.PASSED, 20)
    assert "--clock-control none" in " ".join(commands[0])


def test_a_hash_that_mixes_up_look_alikes_fails_both_checks(monkeypatch, tmp_path):
    blueprint = with_look_alikes_mixed(small_card()[0])
    profile_with(monkeypatch, counted(blueprint))
    assert [verdict.outcome for verdict in verdicts(blueprint, tmp_path)] == [Outcome.FAILED] * 2


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        ("==ERROR== ERR_NVGPUCTRPERM - The user does not have permission", "keeps performance counters"),
        ("==ERROR== Failed to find metric", "Failed to find metric"),
        (HEADER + '"0","program","lts__t_sectors_srcunit_tex_op_atom.max","","n/a"', "no counts"),
    ],
)
def test_counters_that_cannot_be_read_are_skipped_with_the_reason(monkeypatch, tmp_path, output, reason):
    profile_with(monkeypatch, output)
    counting = verdicts(small_card()[0], tmp_path)[1]
    assert counting.outcome is Outcome.SKIPPED
    assert reason in counting.detail


@pytest.mark.parametrize(("device", "reason"), [("cuda:0", "not on the PATH"), ("twin:card.h5", "a twin")])
def test_without_a_profiler_or_a_card_the_counters_are_skipped(monkeypatch, tmp_path, device, reason):
    monkeypatch.setenv("PATH", str(tmp_path))
    counting = verdicts(small_card()[0], tmp_path, device)[1]
    assert counting.outcome is Outcome.SKIPPED
    assert reason in counting.detail
