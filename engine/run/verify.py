"""Lists the checks of all probes, and runs them."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.errors import GemAtlasError
from gematlas.engine.devices.device import LaunchError, UnsupportedError
from gematlas.engine.measure.check import Check, Outcome, Subject, Verdict
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.policy_check import policy_check
from gematlas.engine.measure.probe import Probe
from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.run.other_card import is_own_card, placement_findings, transplant
from gematlas.engine.run.reprobe import reprobe_check


def _checks_of(probe: Probe[Any]) -> Iterator[Check]:
    yield from (policy_check(cache, find_set) for cache, find_set in probe.cache_sets.items())
    yield from probe.checks
    if probe.repeat_check:
        yield reprobe_check(probe)


CHECKS = [check for probe in PROBES.values() for check in _checks_of(probe)]
_LAYOUT_KEYS = (schema.SMS, schema.L2_PARTITIONS, schema.L2_SLICES, schema.L2_PARTITION_MASK)


class CheckError(GemAtlasError):
    """A check does not exist."""


def checks_named(names: Iterable[str]) -> list[Check]:
    """Returns the checks with these names or in these groups, such as `l2`, or all if none is named."""
    wanted = [name.lower() for name in names]

    def selects(name: str, check: Check) -> bool:
        return f"{check.name}.".startswith(f"{name}.")

    for name in wanted:
        if not any(selects(name, check) for check in CHECKS):
            raise CheckError(
                f"There is no check {name}. The checks are: {', '.join(c.name for c in CHECKS)}."
            )
    return [check for check in CHECKS if not wanted or any(selects(name, check) for name in wanted)]


def run_checks(subject: Subject, checks: Iterable[Check], seed: int) -> Iterator[tuple[str, Verdict]]:
    atlas, card_specific = subject.context.atlas, set[str]()
    subject.context.warm_up()
    if not is_own_card(atlas, subject.context.device.card):
        subject.context.undisturbed(lambda: transplant(subject.context))
        card_specific = placement_findings(atlas)
        yield "layout", _same_layout(atlas, subject.context.atlas)
    for check in checks:
        if card_specific.intersection(check.needs):
            yield (
                check.name,
                Verdict(Outcome.SKIPPED, "address mappings hold only for the atlas's own card"),
            )
            continue
        subject.context.rng = np.random.default_rng([seed, zlib.crc32(f"verify {check.name}".encode())])
        yield check.name, _verdict(check, subject)


def _same_layout(atlas: Atlas, found: Atlas) -> Verdict:
    keys = [key for key in _LAYOUT_KEYS if atlas.knows(key) and found.knows(key)]
    if not keys:
        return Verdict(Outcome.SKIPPED, "no layout is known of both cards")
    for key in keys:
        if (here := found.value(key)) != atlas.value(key):
            return Verdict(
                Outcome.FAILED, f"{key} is {here} on this card, and {atlas.value(key)} in the atlas"
            )
    return Verdict(Outcome.PASSED, f"this card has the atlas's {', '.join(keys)}", 1.0, len(keys))


def _verdict(check: Check, subject: Subject) -> Verdict:
    atlas = subject.context.atlas
    for key in check.needs:
        if not atlas.knows(key):
            state = "is inconclusive in" if key in atlas.findings else "is not in"
            return Verdict(Outcome.SKIPPED, f"{key} {state} the atlas")
    try:
        return (
            subject.context.undisturbed(lambda: check.run(subject)) if check.guarded else check.run(subject)
        )
    except LaunchError as error:
        return Verdict(Outcome.SKIPPED, error.reason)
    except UnsupportedError as error:
        return Verdict(Outcome.SKIPPED, str(error))
    except InconclusiveError as error:
        return Verdict(Outcome.FAILED, str(error))
