"""Workload timings on the card, and the simulator's accuracy against them."""

from gematlas.atlas_data.model.schema.domains import CURVE, MAX_MAP_ELEMENTS, TEXT, Domain, Kind, real, texts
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
SIMULATION_TRACED_MAPE = _study.key(
    "simulation.traced.mape.held_out",
    real(),
    "%",
    "Simulation error from traces",
    "The held-out error when the simulator runs recorded instruction traces.",
)
SIMULATION_STEP_MAPE = _study.family(
    "simulation.{step}.mape.held_out",
    real(),
    "%",
    "Held-out error of the {step} model",
    "The mean absolute error on the held-out workloads for one step or control of the study.",
    step="[a-z0-9_]+",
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
