"""Packs what a colleague needs to simulate a card with only their own Accel-Sim build."""

import io
import os
import time
import zipfile
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from gematlas.atlas_data.accel_sim.check import Dialect
from gematlas.atlas_data.accel_sim.export.config import accel_sim_1_files
from gematlas.atlas_data.accel_sim.export.notes import REQUIREMENTS, listed
from gematlas.atlas_data.accel_sim.export.overlay import lay_over
from gematlas.atlas_data.accel_sim.export.plugin.params import COMPILER_FLAGS, PARAMS_FILE
from gematlas.atlas_data.accel_sim.export.summary import export_summary
from gematlas.atlas_data.accel_sim.plugin_gain import without_the_plugin
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.util.export_files import ExportError
from gematlas.atlas_data.util.files import replace_file, replace_files
from gematlas.atlas_data.util.paths import expanded, real

_ATLAS, _REPORT, _SCRIPT = "atlas.h5", "report.html", "run.sh"
CONTENTS = {
    "NOTES.md": "How to run the folder, what was assumed, and what is lost without the plug-in.",
    _SCRIPT: "Runs traces with the plug-in, and checks that the simulator finished.",
    "gpgpusim.config": "The GPU's config, in which every option names its source.",
    "trace.config": "The instruction timings and the launch latency for SASS traces.",
    PARAMS_FILE: "The hashes, policies and latencies that the plug-in reads.",
    "Makefile": "Compiles the plug-in against the colleague's simulator.",
    "plugin": "The plug-in's C++ source.",
    "example": "A small trace, for trying the folder.",
    _ATLAS: "The atlas, with every finding and its evidence.",
    _REPORT: "The card's figures, equations and findings on one page.",
}
_RUNNING = f"""\
## Running it

This folder needs no GemAtlas. It needs Linux, make, a C++17 compiler and a built simulator.
{REQUIREMENTS}

```sh
export CUDA_INSTALL_PATH=/usr/local/cuda    # the CUDA toolkit that the simulator was built with
sh run.sh ~/accel-sim-framework             # compiles the plug-in, and runs the example
sh run.sh ~/accel-sim-framework TRACES/kernelslist.g
sh run.sh --no-plugin ~/accel-sim-framework TRACES/kernelslist.g
```

Arguments after the traces go to the simulator, as in `-gpgpu_perf_sim_memcpy 0`. The script sets the library
path and passes on the simulator's output. It fails unless the run ended with a `gpu_sim_cycle` line, because
the simulator can give up with exit status 0, as it does on traces of binary version 90.

For PTX mode, run `make ACCEL_SIM=~/accel-sim-framework`, then start the CUDA program in this folder with
`LD_PRELOAD=./gematlas-plugin.so`.
"""


class HandOver(NamedTuple):
    written: list[Path]
    summary: list[str]
    """Sentences on how much of the export is measured, and on the base config."""
    texts: dict[str, str]
    """The configs, the notes and the report, by file name."""


def existing_paths(target: Path) -> list[Path]:
    """Lists what a hand-over to this folder or zip file would replace."""
    return [path for path in _paths(expanded(target)) if os.path.lexists(path)]


def hand_over(
    atlas_file: Path, target: Path, report: str, base: Sequence[Path] = (), overwrite: bool = False
) -> HandOver:
    """Writes the hand-over into a folder, or into a zip file if the target's name ends in `.zip`.

    `report` is the atlas's HTML report, which only the application can draw.
    """
    target = expanded(target)
    if not overwrite and (there := existing_paths(target)):
        raise ExportError(f"{there[0]} exists, and is left as it is.")
    atlas = atlas_files.load(atlas_file)
    instructions = [_RUNNING, listed("Files", [f"`{name}`: {text}" for name, text in CONTENTS.items()])]
    texts, remarks = accel_sim_1_files(atlas, instructions=[*instructions, without_the_plugin(atlas)]), []
    if base:
        overlay = lay_over(texts, Dialect.ONE, base)
        overlay.refuse_to_replace_base(target)
        texts, remarks = overlay.files, overlay.remarks
    texts[_REPORT] = report
    contents = {name: text.encode() for name, text in texts.items()} | _resources()
    try:
        contents[_ATLAS] = atlas_file.read_bytes()
        if _is_zip(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            replace_file(target, _zipped(contents, target.stem))
        else:
            _write_folder(contents, target)
    except OSError as error:
        raise ExportError(f"Cannot write {error.filename or target}: {error.strerror}.") from error
    return HandOver(_paths(target), [*remarks, *export_summary(texts)], texts)


def _is_zip(target: Path) -> bool:
    return target.suffix.lower() == ".zip"


def _paths(target: Path) -> list[Path]:
    return [target] if _is_zip(target) else [target / name for name in CONTENTS]


def _resources() -> dict[str, bytes]:
    """Collects the scripts, the example and the plug-in's source, by their names in the hand-over."""
    root, contents = files("gematlas.resources"), {}
    for source, prefix in (
        ("hand_over", ""),
        ("hand_over/plugin", "plugin/"),
        ("hand_over/example", "example/"),
        ("plugin", "plugin/"),
    ):
        for file in root.joinpath(*source.split("/")).iterdir():
            if file.is_file():
                # Reading as text undoes the CRLF of a checkout on Windows, on which sh and make fail.
                text = file.read_text("utf-8").replace("@COMPILER_FLAGS@", " ".join(COMPILER_FLAGS))
                contents[prefix + file.name] = text.encode()
    return contents


def _write_folder(contents: Mapping[str, bytes], folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise ExportError(f"{folder} is a file. Name a folder, or a file that ends in .zip.")
    for parent in {real(folder / name).parent for name in contents}:
        parent.mkdir(parents=True, exist_ok=True)
    replace_files(folder, contents)
    mode = (folder / _SCRIPT).stat().st_mode
    (folder / _SCRIPT).chmod(mode | (mode & 0o444) >> 2)


def _zipped(contents: Mapping[str, bytes], folder_name: str) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in sorted(contents.items()):
            entry = zipfile.ZipInfo(f"{folder_name}/{name}", time.localtime()[:6])
            # Unix permissions are honoured only if the entry says that Unix made it.
            entry.create_system = 3
            entry.external_attr = (0o100755 if name == _SCRIPT else 0o100644) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
