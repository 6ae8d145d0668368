"""Workload timings on the card, and the simulator's accuracy against them."""

from gematlas.atlas_data.model.schema.domains import (
    CURVE,
    MAX_MAP_ELEMENTS,
    TEXT,
    Domain,
    Kind,
    real,
    reals,
    texts,
)
from gematlas.atlas_data.model.schema.keys import Group, Section

_SUBSETS = {
    "held_out": "held-out workloads",
    "tuning": "tuning workloads",
    "all": "all workloads",
    "llm": "LLM operators",
    "traces": "traces",
}
_NAMES = texts(MAX_MAP_ELEMENTS)

_bench = Section("bench", Group.WORKLOADS)
LAUNCH_IN_STREAM = _bench.key(
    "bench.launch.stream",
    real(),
    "cycles",
    "Launch cost in a stream",
    "The cycles that one launch adds in a CUDA stream.",
)
LAUNCH_IN_GRAPH = _bench.key(
    "bench.launch.graph",
    real(),
    "cycles",
    "Launch cost in a graph",
    "The cycles between two launches in a CUDA graph.",
)
WORKLOAD_CYCLES = _bench.family(
    "bench.{workload}.cycles",
    real(),
    "cycles",
    "Run time of {workload}",
    "The median time of the workload with cold caches, including the cost of its launches.",
    workload=".+",
)
WORKLOAD_COUNTED = _bench.family(
    "bench.{workload}.counted",
    real(),
    "cycles",
    "Run time of {workload} by Nsight Compute",
    "The median of the elapsed cycles that Nsight Compute counts for the workload.",
    workload=".+",
)

TRACED_MAIN_SUBSETS = {
    "held_out": "held-out operators",
    "tuning": "tuning operators",
    "all": "all operators",
}
_TRACED_SUBSETS = {
    **TRACED_MAIN_SUBSETS,
    "tensor_cores": "operators on tensor cores",
    "large": "operators that test L2",
}

_traced = Section("traced_study", Group.SIMULATION)
TRACED_CARD = _traced.key(
    "simulation.traced.card",
    TEXT,
    "",
    "Card of the traced study",
    "The card that the simulator was configured from, for the study on instruction traces.",
)
TRACED_SIMULATOR = _traced.key(
    "simulation.traced.simulator",
    TEXT,
    "",
    "Simulator version of the traced study",
    "The version that the simulator reported.",
)
TRACED_MAPE = _traced.family(
    "simulation.traced.mape.{subset}",
    real(),
    "%",
    "Traced error on {subset}",
    "The mean absolute error of the cycles simulated from instruction traces, with the whole export and its "
    "plug-in, against Nsight Compute's.",
    subset=_TRACED_SUBSETS,
)
TRACED_MAPE_INTERVAL = _traced.family(
    "simulation.traced.mape_interval.{subset}",
    reals(2),
    "%",
    "Interval of the traced error on {subset}",
    "The two ends of that error's 95% bootstrap interval.",
    subset=_TRACED_SUBSETS,
)
TRACED_CORRELATION = _traced.family(
    "simulation.traced.correlation.{subset}",
    real(),
    "",
    "Traced correlation on {subset}",
    "Pearson's correlation of the simulated cycles and Nsight Compute's.",
    subset=_TRACED_SUBSETS,
)
TRACED_STEP_MAPE = _traced.family(
    "simulation.traced.{step}.mape.{subset}",
    real(),
    "%",
    "Traced error of the {step} model on {subset}",
    "The mean absolute error for one step or control of the traced study.",
    step="[a-z0-9_]+",
    subset=TRACED_MAIN_SUBSETS,
)
TRACED_GAIN = _traced.key(
    "simulation.traced.gain.held_out",
    real(),
    "%",
    "Traced error removed by the whole export",
    "How far the whole export's held-out error lies below the baseline's, as a share of the latter.",
)
TRACED_GAIN_INTERVAL = _traced.key(
    "simulation.traced.gain_interval.held_out",
    reals(2),
    "%",
    "Interval of the traced error removed",
    "The two ends of that share's 95% bootstrap interval.",
)
TRACED_MEDIAN_CYCLES = _traced.family(
    "simulation.traced.median_cycles.{subset}",
    real(),
    "cycles",
    "Median run time of {subset}",
    "The median of the cycles that Nsight Compute counted.",
    subset=TRACED_MAIN_SUBSETS,
)
TRACED_TRAFFIC_ERRORS = {
    name: _traced.family(
        f"simulation.traced.{name}_error.{{subset}}",
        real(),
        unit,
        f"Error of {title} on {{subset}}",
        f"The mean absolute error of {title} with the whole export, against Nsight Compute's counters.",
        subset=TRACED_MAIN_SUBSETS,
    )
    for name, title, unit in (
        ("dram_read", "DRAM reads", "%"),
        ("l2_read", "L2 reads", "%"),
        ("l1_hit_rate", "the L1 hit rate", "points"),
        ("l2_hit_rate", "the L2 hit rate", "points"),
    )
}

_study = Section("study", Group.SIMULATION)
SIMULATION_CARD = _study.key(
    "simulation.card",
    TEXT,
    "",
    "Card of the study",
    "The card that the simulator was configured from and scored against.",
)
SIMULATION_SIMULATOR = _study.key(
    "simulation.simulator", TEXT, "", "Simulator version", "The version that the simulator reported."
)
SIMULATION_MAPE = _study.family(
    "simulation.mape.{subset}",
    real(),
    "%",
    "Simulation error on {subset}",
    "The mean absolute error of simulated cycles, with the full export and its plug-in.",
    subset=_SUBSETS,
)
SIMULATION_CORRELATION = _study.family(
    "simulation.correlation.{subset}",
    real(),
    "",
    "Correlation on {subset}",
    "Pearson's correlation of simulated and measured cycles.",
    subset=_SUBSETS,
)
SIMULATION_GAIN = _study.key(
    "simulation.gain.held_out",
    real(),
    "%",
    "Error removed by the full model",
    "How far the full model's held-out error lies below the baseline's, as a share of the latter.",
)
SIMULATION_IN_GRAPH_MAPE = _study.key(
    "simulation.in_graph.mape.held_out",
    real(),
    "%",
    "Simulation error at a graph's launch cost",
    "The held-out error when what a CUDA graph saves on each launch is subtracted from both sides.",
)
SIMULATION_STEP_MAPE = _study.family(
    "simulation.{step}.mape.held_out",
    real(),
    "%",
    "Held-out error of the {step} model",
    "The mean absolute error on the held-out workloads for one step or control of the study.",
    step=r"(?!traced\.)[a-z0-9_]+",
)

SCORE_STEP = _study.map("step", _NAMES, "score", "", "Step", "The step or control.")
SCORE_SUBSET = _study.map("subset", _NAMES, "score", "", "Subset", "The workloads that are scored.")
SCORE_COUNT = _study.map(
    "scored", CURVE, "score", "", "Scored", "The number of workloads that have a result."
)
SCORE_MISSING = _study.map(
    "missing", CURVE, "score", "", "Missing", "The number of workloads that have no result."
)
SCORE_MAPE = _study.map("mape", CURVE, "score", "%", "Error", "The mean absolute error of the cycles.")
SCORE_MAPE_LOW = _study.map(
    "mape_low", CURVE, "score", "%", "Lower bound", "The lower end of the error's 95% bootstrap interval."
)
SCORE_MAPE_HIGH = _study.map(
    "mape_high", CURVE, "score", "%", "Upper bound", "The upper end of the error's 95% bootstrap interval."
)
SCORE_CORRELATION = _study.map(
    "correlation", CURVE, "score", "", "Correlation", "Pearson's correlation of the cycles."
)
SCORE_LOG_CORRELATION = _study.map(
    "log_correlation", CURVE, "score", "", "Log correlation", "Pearson's correlation of their logarithms."
)

_PER_WORKLOAD = "simulated workload"
STUDY_WORKLOAD = _study.map("workload", _NAMES, _PER_WORKLOAD, "", "Workload", "The workload's name.")
STUDY_GROUP = _study.map("group", _NAMES, _PER_WORKLOAD, "", "Group", "One of llm, classic, micro and trace.")
STUDY_HELD_OUT = _study.map(
    "held_out",
    Domain(Kind.FLAG, shape=(MAX_MAP_ELEMENTS,)),
    _PER_WORKLOAD,
    "",
    "Held out",
    "Whether the workload is in the held-out half.",
)
STUDY_CARD_CYCLES = _study.map(
    "card_cycles", CURVE, _PER_WORKLOAD, "cycles", "Measured cycles", "The workload's cycles on the card."
)
