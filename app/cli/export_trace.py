"""`gematlas export TRACE --format accel-sim-trace`, which writes recorded kernels as SASS traces."""

import shlex
import textwrap
from pathlib import Path

from gematlas.app.cli.explain import chosen_kernels, progress_bar
from gematlas.app.cli.overwriting import confirm_overwrite
from gematlas.app.cli.terminal import print_table, say
from gematlas.atlas_data.accel_sim.traces.report import NOTES, Report
from gematlas.atlas_data.util.paths import expanded
from gematlas.atlas_data.util.text import one_line, short_name


def export_trace(source: str, folder: Path, wanted: str, compress: bool, force: bool) -> None:
    from gematlas.atlas_data.accel_sim.traces.export import file_names, write_traces
    from gematlas.atlas_data.accel_sim.traces.notes import COMMANDS
    from gematlas.atlas_data.traces import open_trace

    folder = expanded(folder)
    with open_trace(source) as trace:
        kernels = chosen_kernels(trace.kernels, wanted, list(trace.notes))
        confirm_overwrite([folder / name for name in file_names(len(kernels), compress)], force)
        with progress_bar("Writing the traces") as progress:
            report = write_traces(kernels, folder, compress, progress)
    _print_report(report)
    for sentence in (*trace.notes, *report.refused):
        say(f"Warning: {one_line(sentence)}", "yellow", stderr=True)
    say(f"\nWrote {folder}. Its {NOTES} lists every lowering. The kernels ran on {one_line(trace.card)}.")
    say("To run the traces in Accel-Sim 1.x, with the plug-in:\n")
    say(textwrap.indent(f"cd {shlex.quote(str(folder.absolute()))}\n{COMMANDS}", "  "))
    say("\n`gematlas simulate` does all of this in one command, and runs each kernel alone with cold caches.")


def _print_report(report: Report) -> None:
    print_table(
        ("File", "Kernel", "Warp instructions", "Written"),
        [
            (one.file, short_name(one.name), f"{one.recovered:,}", f"{one.written:,}")
            for one in report.kernels
        ],
    )
    files: dict[str, list[str]] = {}
    for kernel in report.kernels:
        for sentence in kernel.approximations:
            files.setdefault(sentence, []).append(kernel.file.partition(".")[0])
    if files:
        say("\nRepeat these with any result:")
    for sentence, names in files.items():
        say(f"- {', '.join(names)}: {one_line(sentence)}", "yellow")
