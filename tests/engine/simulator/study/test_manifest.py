"""The table of a user's own traces."""

import pytest

from gematlas.engine.simulator.study.manifest import ManifestError, read_manifest


@pytest.fixture
def table(tmp_path):
    (tmp_path / "my gemm").mkdir()
    (tmp_path / "my gemm/kernelslist.g").write_text("kernel-1.traceg\n")
    (tmp_path / "my gemm/kernel-1.traceg").touch()
    (tmp_path / "cut.g").write_text("kernel-9.traceg\n")
    (tmp_path / "none.g").write_text("MemcpyHtoD,0x7f00,4096\n")
    return tmp_path / "traces.csv"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('name,trace,cycles,bytes\ngemm,my gemm,"12,345",2 MiB\n', "utf-8"),
        (
            "sep=;\r\nName;Bytes;Trace;Cycles;Note\r\ngemm;2097152;my gemm/kernelslist.g;12345;é\r\n;;;\r\n",
            "cp1252",
        ),
        ("On an H100\n# cold\n\nname\ttrace\tcycles\tbytes\t\ngemm \tmy gemm\t12,345.0\t2M", "utf-16"),
        ('name   trace      cycles  bytes\n  gemm "my gemm"  12345   2MiB\n', "utf-8-sig"),
    ],
)
def test_a_table_is_read_as_people_save_it(table, text, encoding):
    table.write_bytes(text.encode(encoding))
    (trace,) = read_manifest(table)

    assert (trace.measurement.name, trace.measurement.cycles, trace.measurement.bytes) == (
        "gemm",
        12345,
        2 << 20,
    )
    assert trace.listing == table.parent / "my gemm/kernelslist.g"


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ("", "lists no trace"),
        ("a,my gemm,12,345", "line 2: write 12,345 without a separator"),
        ("a,my gemm,12.345", "thousands separator"),
        ("a,my gemm,1,2,3", "more cells than columns"),
        ("a,my gemm", "cycles cell is empty"),
        ("a,my gemm,0", "cannot have taken"),
        ("a,my gemm,many", "not a number"),
        ("a,my gemm,5\na,my gemm,6", "line 3: a is already"),
        ("empty,my gemm,5", "empty is already"),
        ("a,elsewhere,5", "neither a kernelslist.g nor a folder"),
        ("a,cut.g,5", "kernel-9.traceg: No such file"),
        ("a,none.g,5", "lists no kernel"),
    ],
)
def test_a_row_that_could_mislead_is_refused(table, rows, said):
    table.write_text(f"name,trace,cycles,bytes\n{rows}\n")
    with pytest.raises(ManifestError, match=said):
        read_manifest(table)


def test_the_columns_must_be_named(table):
    table.write_text("gemm,my gemm,12345\n")
    with pytest.raises(ManifestError, match="no row that names"):
        read_manifest(table)
