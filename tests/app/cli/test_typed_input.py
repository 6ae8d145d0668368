"""What is typed into options and fields, beyond the addresses of `locate`."""

from contextlib import suppress

import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import Qt

from gematlas.app.cli.assignments import probe_request
from gematlas.app.window.probing.parameters import ParameterForm
from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.remote.address import RemoteError, parse_address


@pytest.mark.parametrize(
    "typed",
    ["slice_hash.span=2048", "Slice-Hash.SPAN = 2 GiB", "'slice_hash.span=0X800'", "slice_hash.span=2,048"],
)
def test_a_parameter_is_set_as_people_type_it(typed):
    assert probe_request("default", [], [typed])[1]["slice_hash"]["span"] == 2048


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("slice_hash.span=2GB", "slice_hash.span: '2GB' may count in 1000s"),
        ("slice_hash.checks=2MiB", "does not take"),
        ("slice_hash.span=1 TiB", "must be from 16 to"),
        ("slice_hash.spam=1", "has no parameter spam"),
        ("span=1", "is not PROBE.PARAM=VALUE"),
    ],
)
def test_a_bad_parameter_is_refused_by_name(typed, cause):
    with pytest.raises(typer.BadParameter, match=cause):
        probe_request("default", [], [typed])


@pytest.mark.parametrize(
    ("typed", "value"), [("2 GiB", 2048), ("0x40", 64), ("16.5", None), ("2GB", None), ("1", None)]
)
def test_a_field_reads_the_same_and_keeps_its_value_on_a_refusal(qtbot, typed, value):
    form = ParameterForm(PROBES["slice_hash"])
    qtbot.addWidget(form)
    form.boxes["span"].selectAll()
    qtbot.keyClicks(form.boxes["span"], typed)
    qtbot.keyClick(form.boxes["span"], Qt.Key.Key_Return)
    assert form.changed_values == ({"span": value} if value else {})


@given(
    st.lists(st.sampled_from([*"ab-.@:/[]1 ;$\n", "::1", "22", "twin:", "CUDA:", "?gematlas="]), max_size=8)
)
def test_a_remote_name_is_refused_or_reads_back(parts):
    with suppress(RemoteError):
        address = parse_address("SSH://" + "".join(parts))
        assert not set(f"{address.user}{address.host}") & set(" ;$\n")
        assert parse_address(address.naming(address.device)) == address
