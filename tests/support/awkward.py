"""An atlas whose every text would do harm if it were taken for markup, a formula or a path."""

from dataclasses import replace

from gematlas.atlas_data import Atlas
from gematlas.atlas_data.model.finding import inconclusive, measured
from gematlas.atlas_data.model.record import Record
from tests.app.views.wired import array
from tests.support.layouts import hashed

MARKUP = '<script>alert("x")<img src=x> {{ 7*7 }} &amp; é'
NAME = f"=1+1 {MARKUP}\n-gpgpu_n_mem 1"

BAIT = "BAIT"
HARM = f"\n{BAIT}\r{BAIT}\u2028{BAIT} \x1b]0;t\x07\x9b2J [/red] */ <img src={BAIT}> ![]({BAIT}) $(x) ??/\\"
"""It leaves a line in every way, drives a terminal, and ends in what joins lines in C."""


def tainted(atlas):
    """A real atlas with HARM behind every free text, so that it reaches whatever quotes one."""

    def finding(old):
        value = old.value + HARM if isinstance(old.value, str) and len(old.value) > 20 else old.value
        return replace(old, value=value, unit=old.unit + HARM, method=old.method + HARM, reason=HARM)

    def arrays(old):
        return {name: replace(a, unit=HARM, description=HARM) for name, a in old.items()}

    def record(old):
        texts = {
            name: HARM for name in ("driver", "started", "gematlas", "disturbed") if name in old.conditions
        }
        findings = {key: finding(found) for key, found in old.findings.items()}
        parts = {"evidence": arrays(old.evidence), "maps": arrays(old.maps)}
        return replace(old, findings=findings, conditions=old.conditions | texts, **parts)

    card = replace(atlas.card, name=f"Card{HARM}", identity=HARM)
    return Atlas(card, {name: record(old) for name, old in atlas.records.items()})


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
