"""The tables that `gematlas simulate` prints at its end."""

from collections.abc import Sequence

from gematlas.app.cli.terminal import print_table, say
from gematlas.app.support.formatting import NO_VALUE
from gematlas.atlas_data.study.model import (
    APPROXIMATE,
    BANDWIDTH,
    FULL_MODEL,
    TRACED,
    Group,
    Measurement,
    Outcome,
    Study,
    approximations_of,
)
from gematlas.atlas_data.study.traffic import QUANTITIES


def print_results(study: Study, workloads: Sequence[Measurement], simulated: Sequence[str]) -> None:
    own_kernels = study.mode is TRACED and workloads[0].group is Group.TRACE
    say("")
    if own_kernels:
        _print_cycles(study, workloads, simulated)
    else:
        _print_errors(study, workloads, [*simulated, BANDWIDTH])
    if study.mode is TRACED:
        step = FULL_MODEL if FULL_MODEL in simulated else simulated[0]
        _print_traffic(study, workloads, step, "Kernel" if own_kernels else "Operator")
        _print_limits(study, workloads, step)


def print_repeat(study: Study, stored: Study, workloads: Sequence[Measurement], steps: Sequence[str]) -> None:
    """Sets the new runs beside the stored study's, and names the inputs that are not the same."""
    rows = []
    for one, step in ((one, step) for one in workloads for step in steps):
        before, now = stored.run(one, step), study.run(one, step)
        if before and now and before.cycles and now.cycles:
            cycles = f"{before.cycles:,.0f}", f"{now.cycles:,.0f}", f"{now.cycles / before.cycles - 1:+.1%}"
            rows.append((one.name, step, *cycles, now.inputs_unlike(before) or "none"))
    say("")
    if rows:
        print_table((study.mode.noun.title(), "Step", "Stored", "Now", "Change", "Inputs that differ"), rows)
    say(f"The stored study's simulator: {stored.build} {stored.libraries}".strip())


def _print_errors(study: Study, workloads: Sequence[Measurement], steps: Sequence[str]) -> None:
    rows = [
        [_name(one), _number(one.cycles), *(_error(study, one, step) for step in steps)] for one in workloads
    ]
    if len(rows) > 1:
        means = (_mean([study.error(one, step) for one in workloads]) for step in steps)
        rows.append(["mean absolute", "", *means])
    print_table((study.mode.noun.title(), "Card's cycles", *steps), rows)


def _print_cycles(study: Study, kernels: Sequence[Measurement], steps: Sequence[str]) -> None:
    counted = any(one.cycles for one in kernels)
    rows = [
        [
            _name(one),
            *[_number(one.cycles)] * counted,
            *(_cycles(study.predicted(one, step), one.cycles) or study.lack(one, step) for step in steps),
        ]
        for one in kernels
    ]
    if len(rows) > 1:
        card = _total([one.cycles for one in kernels])
        totals = (_total([study.predicted(one, step) for one in kernels]) for step in steps)
        rows.append(
            ["total", *[_number(card)] * counted, *(_cycles(each, card) or "incomplete" for each in totals)]
        )
    titles = ["Simulated cycles"] if [*steps] == [FULL_MODEL] else [f"Simulated, {step}" for step in steps]
    print_table(("Kernel", *["Card's cycles"] * counted, *titles), rows)


def _print_traffic(study: Study, workloads: Sequence[Measurement], step: str, heading: str) -> None:
    rows = []
    for one in workloads:
        if simulated := study.traffic(one, step):
            cells = (
                quantity.text(simulated) + (f" ({quantity.text(one.traffic)})" if one.traffic else "")
                for quantity in QUANTITIES.values()
            )
            rows.append([_name(one), *cells])
    if rows:
        counters = ", with the card's counters in brackets" * any(one.traffic for one in workloads)
        under = "the whole export" if step == FULL_MODEL else step
        say(f"\nSimulated traffic under {under}{counters}:")
        print_table((heading, *(quantity.title for quantity in QUANTITIES.values())), rows)


def _print_limits(study: Study, workloads: Sequence[Measurement], step: str) -> None:
    if affected := approximations_of(workloads):
        say(f"\nResults marked {APPROXIMATE} are approximate:", "yellow")
    for sentence, names in affected.items():
        say(f"  {'All' if len(names) == len(workloads) > 1 else ', '.join(names)}: {sentence}")
    for one in workloads:
        if (run := study.run(one, step)) and run.outcome is Outcome.REFUSED:
            say(f"{one.name} was refused. {run.note}", "yellow")


def _name(workload: Measurement) -> str:
    return workload.name + f" {APPROXIMATE}" * bool(workload.approximations)


def _number(cycles: float | None) -> str:
    return f"{cycles:,.0f}" if cycles else NO_VALUE


def _cycles(simulated: float | None, card: float | None) -> str:
    if not simulated:
        return ""
    return _number(simulated) + (f" ({simulated / card - 1:+.1%})" if card else "")


def _error(study: Study, workload: Measurement, step: str) -> str:
    if (error := study.error(workload, step)) is not None:
        return f"{error:+.1f}%"
    predicted = study.predicted(workload, step)
    return f"{predicted:,.0f} cycles" if predicted else study.lack(workload, step)


def _total(cycles: Sequence[float | None]) -> float | None:
    return sum(filter(None, cycles)) if all(cycles) else None


def _mean(errors: Sequence[float | None]) -> str:
    known = [abs(error) for error in errors if error is not None]
    return f"{sum(known) / len(known):.1f}%" if len(known) == len(errors) else "incomplete"
