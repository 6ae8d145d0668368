#!/bin/sh
# Runs SASS traces on this folder's configs in Accel-Sim 1.x, and fails unless the simulation finished.
set -eu

usage="Usage: sh run.sh [--no-plugin] ACCEL_SIM [TRACES [OPTION VALUE]...]
  ACCEL_SIM  accel-sim.out, or the checkout that it was built in
  TRACES     a kernelslist.g, or its folder; by default, the example"

use_plugin=yes
case ${1:-} in
  --no-plugin) use_plugin= && shift ;;
  -h | --help) echo "$usage" && exit ;;
esac
if [ $# -eq 0 ]; then echo "$usage" >&2 && exit 2; fi

here=$(dirname "$(readlink -f -- "$0")")
ACCEL_SIM=$1
shift
. "$here/plugin/find_simulator.sh"

traces=$here/example
if [ $# -gt 0 ]; then traces=$1 && shift; fi
if [ -d "$traces" ]; then traces=$traces/kernelslist.g; fi
[ -f "$traces" ] || fail "$traces does not exist. Name a kernelslist.g, or its folder."
trace_folder=$(readlink -f -- "$(dirname -- "$traces")")

cd "$here"
# A config from a twin or from an edited atlas says so, and that belongs beside its results.
sed -n -E 's/^# ((SIMULATED|HYPOTHETICAL): [^.]*\.).*/\1/p' gpgpusim.config
preload=${LD_PRELOAD:-}
if [ "$use_plugin" ]; then
  ACCEL_SIM=$ACCEL_SIM make -s >&2 || fail "The plug-in was not compiled. --no-plugin runs the configs alone."
  # LD_PRELOAD splits a path at spaces and colons, so the path is relative.
  preload=./gematlas-plugin.so${preload:+:$preload}
fi

scratch=$(mktemp -d ./.run.XXXXXX)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 130' HUP INT TERM
# The simulator passes a trace's path to a shell without quotes, so it is given a plain one.
ln -s "$trace_folder" "$scratch/traces"

{
  status=0
  LD_LIBRARY_PATH=$library${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} LD_PRELOAD=$preload "$simulator" \
    -config gpgpusim.config -config trace.config -trace "$scratch/traces/${traces##*/}" "$@" || status=$?
  echo "$status" >"$scratch/status"
} | tee "$scratch/log"

status=$(cat "$scratch/status")
grep -q '^gpu_sim_cycle = ' "$scratch/log" ||
  fail "The simulator printed no gpu_sim_cycle line, so no kernel finished. Its exit status was $status."
[ "$status" -eq 0 ] || fail "The simulator failed with status $status."
grep -q 'exit detected' "$scratch/log" || fail "The simulator stopped before its last kernel."
if [ "$use_plugin" ]; then
  grep -q '^GemAtlas plug-in: parts on:' "$scratch/log" || fail "The simulator ran without the plug-in."
fi
echo "Finished $(grep -c '^gpu_sim_cycle = ' "$scratch/log") kernel(s)." \
  "$(grep '^gpu_tot_sim_cycle = ' "$scratch/log" | tail -n 1)" >&2
