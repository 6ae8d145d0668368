"""An atlas whose every text would do harm if it were taken for markup, a formula or a path."""

from gematlas.atlas_data.finding import inconclusive, measured
from gematlas.atlas_data.record import Record
from tests.app.views.wired import array
from tests.layouts import hashed

MARKUP = '<script>alert("x")<img src=x> {{ 7*7 }} &amp; é'
NAME = f"=1+1 {MARKUP}\n-gpgpu_n_mem 1"


def awkward():
    findings = {
        f"@key{MARKUP}": measured(f"+{MARKUP}", MARKUP, f'\t-2+3;=4,"{MARKUP}', ""),
        "negative": measured(-1.25, "cycles", "Timed.", ""),
        "list": measured([MARKUP, "=A1"], "", "Timed.", ""),
        "failed": inconclusive(f"\r=HYPERLINK(A1) {MARKUP}"),
    }
    maps = {"=map": array(["=A1", "b"], MARKUP, axes=("+axis",))}
    record = Record(
        f"..\\<i>{MARKUP[-5:]}",
        findings,
        maps=maps,
        parameters={"<b>": MARKUP},
        conditions={"driver": MARKUP},
    )
    return hashed(name=NAME, simulated=True).with_record(record)
