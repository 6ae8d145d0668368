import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gematlas.atlas_data.accel_sim.check import ConfigError, Dialect, check_files, check_text
from gematlas.atlas_data.accel_sim.check.catalogue import OPTIONS
from gematlas.atlas_data.accel_sim.check.reading import read_files
from tests.atlas_data.accel_sim.check.tiny import TINY
from tests.atlas_data.accel_sim.export.cards import ATLASES

WITHOUT_COMMENTS = re.sub("#.*", "", TINY)
SAVED_FORMS = {
    "crlf": TINY.replace("\n", "\r\n").encode(),
    "tabs": TINY.replace(" ", "\t").replace("\n-", "\n\t-").encode(),
    "no last line feed": TINY.rstrip().encode(),
    "one line": WITHOUT_COMMENTS.replace("\n", " ").encode(),
    "carriage returns without comments": WITHOUT_COMMENTS.replace("\n", "\r").encode(),
    "values on the next line": re.sub(r"(?m)^(-\S+) ", r"\1\n    ", TINY).encode(),
    "quoted values": re.sub(r'(?m)^(-\S+) ([^"\s]+)', r'\1 "\2"', TINY).encode(),
    "comment inside quotes": TINY.replace("RC=40:\n", "RC=40: # of a row\n").encode(),
    "comment against the value": TINY.replace("40   #", "40#").encode(),
    "latin-1 comment": f"# Jürgen's, 1 µs\n{TINY}".encode("latin-1"),
    "utf-8 comment": f"# “测试”\N{LINE SEPARATOR}-gpgpu_n_mem 0\n{TINY}".encode(),
    "nul in a comment": f"# padded\0\0\n{TINY}".encode(),
    "hexadecimal": TINY.replace("latency 40", "latency 0x28").encode(),
    "needless decimals": TINY.replace("latency 40", "latency 40.0").encode(),
    "every line twice": (TINY + TINY).encode(),
}
SPOILT_FORMS = {
    **{code: TINY.encode(code) for code in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "carriage returns": TINY.replace("\n", "\r").encode(),
    "no-break spaces": TINY.replace("n_mem 2", "n_mem\N{NO-BREAK SPACE}2").encode("cp1252"),
    "end-of-file mark": TINY.encode() + b"\x1a",
    "equals sign": TINY.replace("n_mem 2", "n_mem = 2").encode(),
    "capitals": TINY.replace("-gpgpu_n_mem", "-GPGPU_N_MEM").encode(),
    "unclosed quote": TINY.replace('RTPL=3"', "RTPL=3").encode(),
    "two files joined": TINY.encode() + "# more".encode("utf-8-sig"),
}


def saved(folder, content, name="gpgpusim.config"):
    (folder / name).write_bytes(content)
    return folder / name


def values(path):
    config = read_files([path], None)
    kinds = OPTIONS[config.dialect]
    return {
        name: config.number(name) if kinds[name].kind.value else config.text(name) for name in config.settings
    }


@pytest.mark.parametrize("form", [*SAVED_FORMS, *SPOILT_FORMS])
def test_a_file_is_read_as_meant_and_gets_one_error_if_the_simulator_reads_it_otherwise(form, tmp_path):
    path = saved(tmp_path, (SAVED_FORMS | SPOILT_FORMS)[form])

    assert values(path) == values(saved(tmp_path, TINY.encode(), "clean"))
    assert [problem.severity for problem in check_files([path]).problems] == ["error"] * (
        form in SPOILT_FORMS
    )


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("code", ["utf-8", "utf-16"])
def test_lines_are_counted_as_an_editor_does(ending, code, tmp_path):
    path = saved(tmp_path, f"{TINY}\n-gpgpu_smem_latency 1".replace("\n", ending).encode(code))

    assert check_files([path]).errors[-1].line == TINY.count("\n") + 2


def test_later_and_included_files_override_and_keep_their_own_lines(tmp_path):
    saved(tmp_path, f"{TINY}-gpgpu_smem_latency 0\n-config more\n".encode())
    saved(tmp_path, b"-gpgpu_smem_latency 9\n-gpgpu_n_mem 0\n", "more")
    saved(tmp_path, b"\n\n-trace_opcode_latency_initiation_sp 1,2\n", "trace.config")

    places = [str(problem.place) for problem in check_files([tmp_path]).problems]

    assert places == [f"{tmp_path}/more:2", f"{tmp_path}/trace.config:3"]


def test_a_trace_config_alone_is_not_blamed_for_what_it_leaves_to_the_other_file():
    report = check_text("-specialized_unit_1 1,4,4,4,4,BRA\n-trace_opcode_latency_initiation_sp 1,2\n")

    assert [(problem.severity, problem.line) for problem in report.problems] == [("note", None), ("error", 2)]


def test_the_dialect_is_told_from_the_options_unless_it_is_given():
    text = f"{TINY}-gpgpu_lrc_enabled 1"

    assert check_text(TINY).dialect is Dialect.ONE
    assert (check_text(text).dialect, check_text(text).errors) == (Dialect.TWO, [])
    assert "not tested by running" in check_text(text).summary
    assert [error.rule for error in check_text(text, Dialect.ONE).errors] == ["other-dialect"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "sets no option"),
        (b"# only a comment\n", "sets no option"),
        (b"name,value\nsms,132\n", "sets no option"),
        (b"\x89HDF\r\n\x1a\n\0\0" + b"data\0" * 100, "not a text file"),
        (b"#" * (2 << 20), "larger than"),
    ],
    ids=["empty", "comment", "table", "binary", "huge"],
)
def test_what_is_no_config_is_refused(content, message, tmp_path):
    with pytest.raises(ConfigError, match=message):
        check_files([saved(tmp_path, content)])


ODD_VALUES = st.sampled_from(
    [
        *map(str, (0, 1, 2, 3, 6, 64, -1, 2**31 - 1, "9" * 5000)),
        "none",
        '""',
        '"',
        "x",
        "0,0",
        "1:0",
        "1e999:1:1:1e-999",
    ]
)


@settings(max_examples=150, deadline=None)
@given(st.data())
def test_no_values_make_a_check_raise(data):
    names = [*re.findall(r"(?m)^-(\S+)", TINY), *sorted(OPTIONS[Dialect.TWO])]
    pieces = re.split(r"(\b[0-9]+\b)", TINY)
    for index in data.draw(st.lists(st.integers(0, len(pieces) // 2 - 1), max_size=3)):
        pieces[2 * index + 1] = data.draw(ODD_VALUES)
    added = data.draw(st.lists(st.tuples(st.sampled_from(names), ODD_VALUES), max_size=3))
    text = "".join(pieces) + "".join(f"-{name} {value}\n" for name, value in added)

    for problem in check_text(text, atlas=ATLASES["80 slices"]).problems:
        assert problem.line is None or 1 <= problem.line <= text.count("\n")
        assert problem.message.isprintable()
