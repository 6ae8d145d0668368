"""Collects the traffic study on a card: `python collect.py FOLDER PART...`.

It needs PyTorch and Nsight Compute. A part is `tuning`, `held-out`, `small` or `gemm`. The first three leave
a trace and its counters, and `gemm` the counters and times of the sweep. score.py reads the folder.
"""

import csv
import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

HERE = Path(__file__).parent
MARKER = "spin_kernel"
_LOOKUPS = [
    *(f"lts__t_sectors{unit}" for unit in ("", "_srcunit_ltcfabric", "_srcunit_tex")),
    *(f"lts__t_sectors_srcunit_tex_op_{op}" for op in ("read", "write", "red")),
    *(
        f"l1tex__t_sectors_pipe_lsu_mem_{space}_op_{op}"
        for space in ("global", "local")
        for op in ("ld", "st")
    ),
]
METRICS = [
    *(f"{name}{part}.sum" for name in _LOOKUPS for part in ("", "_lookup_hit", "_lookup_miss")),
    *("dram__sectors_read.sum", "dram__sectors_write.sum", "l1tex__m_xbar2l1tex_read_sectors.sum"),
    *(f"lts__t_sectors_op_{op}.sum" for op in ("read", "write", "red", "atom")),
    *("lts__t_sector_hit_rate.pct", "l1tex__t_sector_hit_rate.pct", "gpc__cycles_elapsed.max"),
    *(f"launch__occupancy_limit_{limit}" for limit in ("blocks", "registers", "shared_mem", "warps")),
    "launch__shared_mem_config_size",
]


def python(*arguments):
    return [sys.executable, *map(str, arguments)]


def profile(command, *options):
    """The program's output lines, and the counters of each launch, with caches flushed before it."""
    flags = ["--csv", "--page", "raw", "--print-units", "base", "--cache-control", "all"]
    flags += ["--clock-control", "none", "--metrics", ",".join(METRICS), *options]
    lines = subprocess.check_output(["ncu", *flags, *command], text=True).splitlines()
    launches = []
    for row in list(csv.DictReader(line for line in lines if line.startswith('"')))[1:]:
        launches.append({"kernel": row["Kernel Name"]})
        for metric in METRICS:
            with suppress(KeyError, ValueError):
                launches[-1][metric] = float(row[metric].replace(",", ""))
    return lines, launches


def count_cases(folder, part):
    lines, launches = profile(python(HERE / "cases.py", part))
    names, cases = iter(line.split()[1] for line in lines if line.startswith("case ")), {}
    for number, launch in enumerate(launches):
        if MARKER in launch["kernel"]:
            current = cases[next(names)] = []
        else:
            current.append({"launch": number, **launch})
    (folder / f"{part}.json").write_text(json.dumps(cases, indent=1))


def trace_cases(folder, part):
    program = python(HERE / "cases.py", part)
    options = ("-o", folder / f"{part}.h5", "--force")
    subprocess.run(python("-m", "gematlas.app", "trace", *options, "--", *program), check=True)


def collect_gemm(folder):
    rows = json.loads(subprocess.check_output(python(HERE / "gemm_sweep.py", "time")))
    _, launches = profile(python(HERE / "gemm_sweep.py"), "--kernel-name", "matmul")
    rows = [row | launch for row, launch in zip(rows, launches, strict=True)]
    (folder / "gemm.json").write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for part in sys.argv[2:]:
        if part == "gemm":
            collect_gemm(folder)
        else:
            count_cases(folder, part)
            trace_cases(folder, part)
