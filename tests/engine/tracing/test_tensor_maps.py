"""Tensor maps that an H200's driver wrote are decoded, and their boxes give the right lines."""

import itertools
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from gematlas.engine.tracing.tensor_maps import TensorMap, maps_in, stored_tensors

MAPS = json.loads((Path(__file__).parents[2] / "fixtures" / "tensor_maps.json").read_text())
EVERYWHERE = [range(1, 1 << 62)]


def decoded(entry):
    return TensorMap.decode(bytes.fromhex(entry["map"]))


def test_every_map_gives_back_its_arguments():
    for entry in MAPS:
        shapes = (tuple(entry[name]) for name in ("shape", "strides", "box", "steps"))
        assert decoded(entry) == TensorMap(entry["address"], *shapes)


@pytest.mark.parametrize("entry", MAPS[:10], ids=lambda entry: str(entry["shape"]))
def test_a_box_touches_the_bytes_of_its_elements_inside_the_tensor(entry):
    tensor = decoded(entry)
    corners = np.array([[0] * len(tensor.shape), [-1] * len(tensor.shape), [n - 1 for n in tensor.shape]])
    found = tensor.lines(corners)
    for box, corner in enumerate(corners):
        axes = zip(corner, tensor.box, tensor.steps, tensor.shape, strict=True)
        indices = [[i for i in range(at, at + n, step) if 0 <= i < size] for at, n, step, size in axes]
        starts = [tensor.address + np.dot(index, tensor.strides) for index in itertools.product(*indices)]
        expected = Counter((start + byte) // 128 for start in starts for byte in range(tensor.strides[0]))
        used = Counter()
        for line, count in zip(found.line[found.box == box], found.used[found.box == box], strict=True):
            used[line] += count
        assert used == expected


def test_maps_are_found_among_pointers_in_a_structure():
    content, pointer = bytes.fromhex(MAPS[1]["map"])[:64], MAPS[2]["address"].to_bytes(8, "little")
    assert maps_in([pointer + bytes(168) + content + pointer + bytes(120)], EVERYWHERE) == [decoded(MAPS[1])]
    assert maps_in([content], [range(1, 100)]) == []


def test_a_graph_nodes_stores_are_those_of_the_parameters_that_name_its_loads():
    a, b, c, d = list({entry["address"]: entry for entry in MAPS}.values())[:4]

    def stored(loaded, *nodes):
        candidates = [[bytes.fromhex(entry["map"]) for entry in node] for node in nodes]
        return stored_tensors(candidates, EVERYWHERE, {loaded["address"]})

    assert stored(a, (a, b), (c, d)) == [decoded(b)]
    assert stored(c, (a, b), (c, d)) == [decoded(d)]
    assert stored(a, (a, b), (a, d)) == []
