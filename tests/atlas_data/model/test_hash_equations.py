"""The equations that are shown and exported give the same places as `locate`.

The readers in this file share no code with the product: they work from the printed text alone.
"""

import ctypes
import functools
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from gematlas.atlas_data import AtlasError, load
from gematlas.atlas_data.cache.equations.printing import as_c, as_latex, as_text
from gematlas.atlas_data.cache.equations.steps import AddressKind
from gematlas.atlas_data.formats import FORMATS, ExportError
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.dram import locate_in_dram
from gematlas.atlas_data.model.hash_equations import (
    equations_of,
    locate_physical,
    offset_slice_equations,
    physical_address_of,
)
from gematlas.atlas_data.util.units import PAGE
from tests.support.atlases import atlas_of
from tests.support.random_hashes import drawn

COUNT = 150
ATLASES = {
    "h100": lambda: load("h100"),
    "h200": lambda: load("h200"),
    "every term": lambda: drawn(1),
    "plain XOR": lambda: drawn(2, plain=True),
    "no physical addresses": lambda: without(drawn(3), "set_index"),
}
every_atlas = pytest.mark.parametrize("name", ATLASES)


def without(atlas, probe):
    return Atlas(atlas.card, {name: record for name, record in atlas.records.items() if name != probe})


@functools.cache
def cases(name):
    """Returns the atlas, and for each hash its equations, random addresses and where `locate` puts them."""
    atlas, rng = ATLASES[name](), np.random.default_rng(0)
    hashes = equations_of(atlas)
    locators = {
        AddressKind.PHYSICAL: functools.partial(locate_physical, atlas),
        AddressKind.OFFSET: atlas.l2.locate,
        AddressKind.VIRTUAL: atlas.l1.locate,
    }
    found = []
    for equations in (item for item in hashes.values() if item.address in locators):
        known = equations.known
        addresses = [*rng.integers(known.start, known.stop, COUNT).tolist(), known.start, known.stop - 1]
        locator = functools.partial(locate_in_dram, atlas) if "bank" in equations.results else None
        location = (locator or locators[equations.address])(addresses)._asdict()
        found.append(
            (equations, addresses, {result: location[result].tolist() for result in equations.results})
        )
    return atlas, found


def read_text(lines):
    """Returns a function that evaluates printed equations as a reader would, from top to bottom."""
    tables, steps = {}, []
    for left, right in (line.split(" = ") for line in lines):
        table = left.partition("[")[0]
        if any(f"= {table}[" in line for line in lines):
            numbers = list(map(int, right.split()))
            tables[table] = [*tables.get(table, []), numbers] if "[" in left else numbers
        else:
            defined = {name for name, _ in steps}

            def bit(found, defined=defined):
                return found[0] if found[0] in defined else f"({found[1]} >> {found[2]} & 1)"

            code = re.sub(r"\b([a-z]+)(\d+)\b", bit, right).replace(" div ", " // ").replace(" mod ", " % ")
            steps.append((left, compile(code, left, "eval")))

    def evaluate(address):
        values = {"a": address, **tables}
        for name, code in steps:
            values[name] = eval(code, values)
            if values[name] < 0:
                return {name: -1 for name, _ in steps}
        return values

    return evaluate


def latex_as_text(latex):
    body = re.search(r"\\begin\{align\*\}\n(.*)\n\\end\{align\*\}", latex, re.DOTALL)[1]
    for pattern, plain in [
        (r" \\\\\n  &\\q+uad", ""),
        (r"\\mathrm\{(.*?)\}", r"\1"),
        (r"_\{(\d+)\}", r"\1"),
        (r"\\lfloor (\w+) / 2\^\{(\d+)\} \\rfloor", r"\1 >> \2"),
        (r"\\lfloor (\w+) / (\d+) \\rfloor", r"\1 div \2"),
        (r"\\bmod", "mod"),
        (r"\\oplus", "^"),
        (r"\\,", "*"),
        (r"\\_", "_"),
        (r"[&(),]| \\\\", ""),
    ]:
        body = re.sub(pattern, plain, body)
    assert "\\" not in body
    return [line.strip() for line in body.splitlines()]


@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="pdflatex is not installed")
@every_atlas
def test_the_latex_compiles_and_fits_one_column_of_a_paper(name, tmp_path):
    latex = as_latex(*(equations for equations, _, _ in cases(name)[1]))
    preamble = r"\documentclass{article}\usepackage{amsmath}\setlength{\textwidth}{3.33in}"
    (tmp_path / "hash.tex").write_text(f"{preamble}\\begin{{document}}\n{latex}\\end{{document}}")
    command = ["pdflatex", "-interaction=nonstopmode", "hash.tex"]
    log = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    assert "Overfull" not in log


@every_atlas
@pytest.mark.parametrize("form", ["text", "LaTeX"])
def test_the_displayed_equations_agree_with_locate(name, form):
    for equations, addresses, expected in cases(name)[1]:
        lines = (
            as_text(equations).splitlines()[1:-2] if form == "text" else latex_as_text(as_latex(equations))
        )
        values = list(map(read_text(lines), addresses))
        assert {result: [value[result] for value in values] for result in expected} == expected


@every_atlas
def test_the_steps_agree_with_locate(name):
    for equations, addresses, expected in cases(name)[1]:
        values, walk = equations.evaluate(addresses), equations.walk(addresses[0])
        assert {result: values[result].tolist() for result in expected} == expected
        assert all(walk[result].value == places[0] for result, places in expected.items())
        for outside in (-1, equations.known.stop, 1 << 70):
            assert {(step.value, step.working) for step in equations.walk(outside).values()} == {(-1, "")}


@every_atlas
def test_the_exported_python_agrees_with_locate_without_any_package(name, tmp_path):
    atlas, found = cases(name)
    (tmp_path / "hashes.py").write_text(FORMATS["python"].files(atlas)["hashes.py"])
    asked, wanted = {}, {}
    for equations, addresses, expected in found:
        for result, function in equations.results.items():
            asked[function] = [*addresses, -1, equations.known.stop]
            wanted[function] = [*expected[result], -1, -1]
    program = (
        "import hashes, json, sys\n"
        "print(json.dumps({f: list(map(getattr(hashes, f), a)) for f, a in json.load(sys.stdin).items()}))"
    )
    command = [sys.executable, "-S", "-E", "-c", program]
    run = subprocess.run(command, cwd=tmp_path, input=json.dumps(asked), capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout) == wanted


@every_atlas
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_c_agrees_with_locate(name, tmp_path):
    found = cases(name)[1]
    source = as_c(*(equations for equations, _, _ in found))
    for equations, _, _ in found:
        source += "".join(
            f"int call_{f}(uint64_t a) {{ return {f}(a); }}\n" for f in equations.results.values()
        )
    strict = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    command = ["cc", *strict, "-shared", "-fPIC", "-o", tmp_path / "hashes.so", "-x", "c", "-"]
    subprocess.run(command, input=source, text=True, check=True)
    library = ctypes.CDLL(tmp_path / "hashes.so")
    for equations, addresses, expected in found:
        for result, function in equations.results.items():
            call = getattr(library, f"call_{function}")
            places = [call(ctypes.c_uint64(a)) for a in [*addresses, 2**64 - 1, equations.known.stop]]
            assert places == [*expected[result], -1, -1]


@pytest.mark.parametrize("name", ["h100", "h200", "every term"])
def test_an_offset_and_its_physical_address_have_one_place(name):
    atlas = cases(name)[0]
    offsets = np.random.default_rng(1).integers(atlas.l2.size, size=5000)
    by_offset, physical = atlas.l2.locate(offsets), physical_address_of(atlas, offsets)
    known = physical >= 0
    assert known.mean() > 0.9
    assert np.array_equal(np.array(locate_physical(atlas, physical))[:, known], np.array(by_offset)[:, known])
    assert np.array_equal(offset_slice_equations(atlas).evaluate(offsets)["slice"], by_offset.slice)


def test_a_walk_shows_the_working_of_each_step():
    atlas = cases("h100")[0]
    walk = equations_of(atlas)["l2-slice"].walk(int(physical_address_of(atlas, 0x21000000)))
    dividend, row = walk["n"].value, walk["r"].value
    assert walk["slice"].value == atlas.l2.locate(0x21000000).slice
    assert walk["j"].working == f"{dividend} ÷ 5 is {dividend // 5}, remainder {dividend % 5}"
    assert walk["slice"].working == f"table[{row}][{dividend % 5}]"
    assert all(eval(walk[name].working) == walk[name].value for name in ("r0", "x2", "w", "n", "r"))


def test_an_atlas_without_the_set_index_does_not_claim_physical_addresses():
    atlas = cases("no physical addresses")[0]
    equations = equations_of(atlas)["l2-slice"]
    assert (equations.address, equations.known) == (AddressKind.OFFSET, range(65 * PAGE))
    assert "def l2_slice(" not in FORMATS["python"].files(atlas)["hashes.py"]
    with pytest.raises(AtlasError, match="set_index"):
        locate_physical(atlas, [0])


def test_the_name_of_a_card_cannot_become_python_code():
    name = '"""\nraise SystemExit # \\ coding: utf-7 \u00e9'
    atlas = Atlas(atlas_of(name=name, simulated=True).card, drawn(1).records)
    module = {}
    exec(FORMATS["python"].files(atlas)["hashes.py"].encode(), module)
    assert (module["CARD"], module["SIMULATED"]) == (atlas.card.title, True)


def test_an_atlas_without_hashes_has_no_python_export():
    with pytest.raises(ExportError, match="no hash"):
        FORMATS["python"].files(atlas_of())
