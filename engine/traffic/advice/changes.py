"""Lists what can be changed in a pattern or a traced kernel, and sweeps one change through the model."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.traces.kernel import Kernel
from gematlas.engine.traffic.advice.block_order import order_changes
from gematlas.engine.traffic.advice.change import Change, Variant
from gematlas.engine.traffic.advice.padding import padding_changes
from gematlas.engine.traffic.advice.placement import placement_changes
from gematlas.engine.traffic.hierarchy import Hierarchy
from gematlas.engine.traffic.model import count_traffic
from gematlas.engine.traffic.options import DEFAULTS, Options, Progress, part_of
from gematlas.engine.traffic.patterns.pattern import Pattern, PatternError
from gematlas.engine.traffic.results import Counts, Traffic


def changes_of(atlas: Atlas, subject: Pattern | Kernel, traffic: Traffic) -> list[Change]:
    """`traffic` is the subject's own. The changes that can be advised come first."""
    if isinstance(subject, Pattern):
        kernel = subject.kernel(atlas.card)
        changes = [_of_parameter(atlas, subject, name) for name in subject.parameters()]
    else:
        kernel, changes = subject, order_changes(subject, traffic) + padding_changes(subject, traffic)
    changes += placement_changes(Hierarchy(atlas), kernel)
    return sorted(
        (change for change in changes if len(change.variants) > 1),
        key=lambda change: (not change.cures, change.name != "group"),
    )


def _of_parameter(atlas: Atlas, pattern: Pattern, name: str) -> Change:
    parameter, current = pattern.parameters()[name], getattr(pattern, name)
    values = list(dict.fromkeys([*pattern.sweep_values(name), current]))
    variants = []
    for value in values if parameter.choices else sorted(values):
        with suppress(PatternError):
            changed, text = pattern.with_value(name, value), parameter.format(value)
            action = parameter.action(value)
            variants.append(Variant(text, action, partial(changed.kernel, atlas.card), changed.text))
    at = [variant.value for variant in variants].index(parameter.format(current))
    return Change(name, parameter.title, tuple(variants), at, parameter.cures, unimodal=name == "group")


def sweep(
    atlas: Atlas, change: Change, options: Options = DEFAULTS, progress: Progress | None = None
) -> Iterator[tuple[Variant, Counts]]:
    """Yields the traffic of each variant. A pattern that is too large for the card is left out."""
    for index, variant in enumerate(change.variants):
        with suppress(PatternError):
            kernel = variant.kernel()
            yield (
                variant,
                count_traffic(atlas, kernel, options, part_of(progress, index, len(change.variants))),
            )
