# Finds the parts of a built Accel-Sim 1.x. The Makefile and run.sh both source this file.
#
# ACCEL_SIM names accel-sim.out or the checkout that it was built in. This sets `simulator` to the program,
# `sources` to GPGPU-Sim's tree, and `library` to the folder of its libcudart.so.

fail() {
  printf 'Error: %s\n' "$*" >&2
  exit 1
}

[ -n "${ACCEL_SIM:-}" ] || fail "Name the simulator, as in: make ACCEL_SIM=~/accel-sim-framework"
# Neither make nor sh expands a tilde in `make ACCEL_SIM=~/...`.
case $ACCEL_SIM in "~/"*) ACCEL_SIM=$HOME/${ACCEL_SIM#??} ;; esac
[ -e "$ACCEL_SIM" ] || fail "$ACCEL_SIM does not exist. Name accel-sim.out, or the checkout it was built in."
ACCEL_SIM=$(readlink -f -- "$ACCEL_SIM")

root=
for folder in "${ACCEL_SIM%/*/*/*}" "$ACCEL_SIM/gpu-simulator" "$ACCEL_SIM"; do
  if [ -f "$folder/gpgpu-sim/src/gpgpu-sim/gpu-sim.h" ]; then root=$folder; fi
done
[ -n "$root" ] || fail "Found no Accel-Sim at $ACCEL_SIM: there is no gpu-simulator/gpgpu-sim."
sources=$root/gpgpu-sim

simulator=$root/bin/release/accel-sim.out
if [ -f "$ACCEL_SIM" ]; then simulator=$ACCEL_SIM; fi
[ -x "$simulator" ] || fail "The simulator is not built: there is no $simulator."

# The library must be of the program's kind, release or debug. Of several, the newest is taken.
kind=$(basename "$(dirname "$simulator")")
library=$(ls -t "$sources"/lib/*/cuda-*/"$kind"/libcudart.so 2>/dev/null | head -n 1)
[ -n "$library" ] || fail "The simulator is not built: there is no libcudart.so under $sources/lib."
library=${library%/*}
