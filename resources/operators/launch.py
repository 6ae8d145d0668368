"""Launches the operators of the traced study: `python launch.py NAME...`.

It needs PyTorch and Triton, and not GemAtlas. `gematlas trace-operators` runs it. Each operator runs once to
warm up and once to be measured, and only that run is labelled for the tracer and open to the profiler.
"""

import os
import sys
import traceback

import library_operators
import torch
import triton_operators

LABEL_VARIABLE = "GEMATLAS_OPERATOR"


def main(names: list[str]) -> None:
    for name in names:
        torch.manual_seed(0)
        try:
            run = getattr(library_operators if hasattr(library_operators, name) else triton_operators, name)()
            run()
        except Exception:
            # A program that fails is not profiled, so one operator would cost all the others their counters.
            print(f"{name} is left out, because it cannot run:\n{traceback.format_exc()}", file=sys.stderr)
            continue
        torch.cuda.synchronize()
        os.environ[LABEL_VARIABLE] = name
        with torch.cuda.profiler.profile():
            run()
            torch.cuda.synchronize()
        del os.environ[LABEL_VARIABLE], run
        torch.cuda.empty_cache()


if __name__ == "__main__":
    with torch.inference_mode():
        main(sys.argv[1:])
