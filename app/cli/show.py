"""The command `gematlas show`, which prints an atlas's findings."""

from rich.text import Text

from gematlas.app.cli.options import AtlasArgument, JsonOption
from gematlas.app.cli.terminal import print_json, print_table, say
from gematlas.app.support.formatting import format_trust, format_value
from gematlas.atlas_data import Finding, Status, load
from gematlas.atlas_data.formats.as_json import summary
from gematlas.atlas_data.model.atlas import BENCH, EDIT, PIPELINES, STUDIES
from gematlas.atlas_data.model.conditions import cautions_of, hypothetical_notice
from gematlas.atlas_data.study.origin import origin
from gematlas.atlas_data.study.stored import modes_of
from gematlas.atlas_data.util.text import one_line

_STYLES = {Status.MEASURED: "green", Status.INFERRED: "cyan", Status.DRIVER: "dim"}


def show(source: AtlasArgument, as_json: JsonOption = False) -> None:
    """Print an atlas's findings."""
    atlas = load(source)
    if as_json:
        print_json(summary(atlas))
        return
    say(one_line(atlas.card.title), "bold")
    if atlas.card.simulated:
        say("Every finding below comes from a twin, not from hardware.", "yellow")
    if atlas.card.hypothetical:
        say(one_line(hypothetical_notice(atlas)), "yellow")
    for caution in cautions_of(atlas):
        say(one_line(caution), "yellow")
    for mode in modes_of(atlas):
        say(one_line(origin(atlas, mode)), "yellow" if atlas.is_foreign(mode.record) else "")
    probes = [name for name in atlas.records if name not in (BENCH, EDIT, PIPELINES, *STUDIES)]
    say(one_line(f"Probes: {', '.join(probes) or 'none yet'}") + "\n")
    print_table(
        ("Finding", "Value", "Status", "Trust"),
        [
            (key, format_value(finding), _status(finding, atlas.card.simulated), _trust(finding))
            for key, finding in atlas.findings.items()
        ],
    )


def _status(finding: Finding, simulated: bool) -> Text:
    label = f"{finding.status} (simulated)" if simulated else str(finding.status)
    return Text(label, _STYLES.get(finding.status, "yellow"))


def _trust(finding: Finding) -> str:
    return "; ".join(part for part in (finding.reason, format_trust(finding)) if part)
