"""Nsight Compute prints numbers by locale. A script stands in for it."""

import pytest

from gematlas.engine.devices.device import UnsupportedError
from gematlas.engine.measure.nsight import profile


@pytest.fixture
def counted(tmp_path, monkeypatch):
    def run(value):
        table = f'echo \'"Metric Name","Metric Value"\'; echo "\\"cycles\\",\\"{value}\\""'
        (tmp_path / "ncu").write_text(f"#!/bin/sh\n{table}\n", "utf-8")
        (tmp_path / "ncu").chmod(0o755)
        return profile(["module"], [], ["cycles"], 1)[0][0]

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("LC_ALL", "de_DE.UTF-8")
    return run


@pytest.mark.parametrize(
    "value",
    ["1234567", "1,234,567", "1.234.567", "1.234.567,00", "1\u202f234\u202f567", "1'234'567", "12,34,567"],
)
def test_a_count_is_read_in_any_locale(counted, value):
    assert counted(value) == 1234567


def test_the_profiler_runs_in_the_c_locale(counted):
    assert counted("$([ $LC_ALL = C ] && echo 5 || echo 6)") == 5


@pytest.mark.parametrize("value", ["n/a", "12,5", "1.234,567"])
def test_what_is_no_count_is_quoted(counted, value):
    with pytest.raises(UnsupportedError, match=f"cycles is '{value}'"):
        counted(value)
