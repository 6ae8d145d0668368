"""Every command names what is wrong with a file, and no text of an atlas becomes code or markup."""

import re
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import h5py
import pytest

from gematlas.app.cli.commands import COMMANDS
from gematlas.atlas_data import load
from gematlas.atlas_data.accel_sim.export import steps
from gematlas.atlas_data.formats import FORMATS
from gematlas.atlas_data.model.finding import inconclusive
from gematlas.atlas_data.store import atlas_files
from tests.support import studies
from tests.support.atlases import FORMAT_1, atlas_of
from tests.support.awkward import BAIT, HARM, tainted
from tests.support.cli import gematlas
from tests.support.layouts import hashed

READERS = {
    "explain": "bad.h5 good.h5",
    "open": "bad.h5",
    "probe": "--device twin:bad.h5 -o new.h5",
    "show": "bad.h5",
    "render": "bad.h5 --view topology -o a.png",
    "export": "bad.h5 --format json -o out",
    "check-config": "empty.config --atlas bad.h5",
    "replay": "bad.h5 A? --cache l1",
    "verify": "bad.h5",
    "locate": "bad.h5 0",
    "compare": "good.h5 bad.h5",
    "edit": "bad.h5 l2.ways=8 -o new.h5",
    "hand-over": "bad.h5 -o out",
    "bench": "bad.h5",
    "simulate": "bad.h5 --accel-sim .",
    "copy-study": "bad.h5 good.h5",
}


def edited(act):
    def spoil(path):
        with h5py.File(path, "a") as file:
            act(file)

    return spoil


SPOILERS = {
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:3000]),
    "not an HDF5 file": lambda path: path.write_text("<html>Sign in</html>"),
    "not a GemAtlas atlas": lambda path: h5py.File(path, "w").close(),
    "Upgrade GemAtlas": edited(lambda file: file.attrs.update(format_version=99)),
    "external link": edited(lambda file: file.update({f"x{HARM[:20]}": h5py.ExternalLink("good.h5", "/")})),
}


def is_plain(output):
    return not re.search(f"^{BAIT}", output, re.MULTILINE) and output.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    "command", sorted(COMMANDS.keys() - {"devices", "build-plugin", "trace", "trace-operators"})
)
def test_every_command_names_the_cause(command, tmp_path, monkeypatch, qapp):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gematlas.app.cli.open.require_window", lambda: None)
    (tmp_path / "empty.config").write_text("-gpgpu_n_mem 2\n")
    atlas_files.save(atlas_of(), "good.h5")
    for cause, spoil in SPOILERS.items():
        spoil(bad := shutil.copy(tmp_path / "good.h5", tmp_path / "bad.h5"))
        before = bad.read_bytes()

        outcome = gematlas(command, *READERS[command].split())

        assert (outcome.status, bad.read_bytes()) == (1, before)
        assert re.fullmatch(f"Error: .*bad.h5 .*{cause}.*\n", outcome.err)
        assert is_plain(outcome.err)


def test_parts_that_do_not_fit_each_other_end_in_a_message(tmp_path, monkeypatch):
    monkeypatch.delenv("GEMATLAS_TRACEBACK")
    atlas = hashed()
    slices = atlas.records["slices"]
    few = {name: replace(slices.maps[name], data=[0]) for name in ("slice_fbp", "slice_partition")}
    atlas_files.save(atlas.with_record(replace(slices, maps=few)), tmp_path / "a.h5")

    outcome = gematlas("locate", tmp_path / "a.h5", *range(0, 4096, 256))

    assert outcome.status == 1
    assert "may not fit each other" in outcome.err


@pytest.fixture(scope="module")
def atlas():
    real = load(FORMAT_1)
    policy = real.records["l1_policy"]
    unknown = replace(policy, findings=policy.findings | {"l1.policy": inconclusive("none fits")})
    return tainted(real.with_record(unknown))


@pytest.fixture(scope="module")
def path(atlas, tmp_path_factory):
    study = studies.study_of(atlas, norm=studies.Outcome.FAILED)
    study = replace(
        study,
        workloads=[replace(workload, name=workload.name + HARM) for workload in study.workloads],
        runs=[replace(run, workload=run.workload + HARM, note=HARM) for run in study.runs],
        simulator=HARM,
        method=HARM,
    )
    path = tmp_path_factory.mktemp("tainted") / "card.h5"
    atlas_files.save(atlas.with_record(studies.study_record(study)), path)
    return path


@pytest.mark.parametrize(
    "line", ["show {}", "compare {0} {0} --all", "locate {} 0", "replay {} A? --cache l1"]
)
def test_nothing_drives_the_terminal(path, line):
    outcome = gematlas(*line.format(path).split())
    assert BAIT in outcome.out + outcome.err
    assert is_plain(outcome.out + outcome.err)


def test_nothing_leaves_the_comments_of_a_simulators_files(atlas):
    exports = [FORMATS[name].files(atlas) for name in ("accel-sim-1", "accel-sim-2")]
    for files in [*exports, *(steps.step_files(atlas, step) for step in studies.CYCLES)]:
        assert BAIT in files["gpgpusim.config"]
        for name, text in files.items():
            assert is_plain(text), name
            if name.endswith(".md"):
                assert not re.search(r"<img|\[\]\(", text)
            else:
                assert BAIT not in re.sub("(#|//).*", "", text), name


@pytest.mark.skipif(not shutil.which("cpp"), reason="needs a C preprocessor")
def test_nothing_leaves_the_comments_of_the_header(atlas):
    def code(header):
        done = subprocess.run(
            ["cpp", "-xc++", "-trigraphs", "-P"], input=header, capture_output=True, text=True
        )
        return re.sub("export_[0-9a-f]+|[0-9]{9,}LL", "", done.stdout)

    (header,), (usual,) = (FORMATS["cuda-header"].files(one).values() for one in (atlas, load(FORMAT_1)))
    assert BAIT in header
    assert code(header) == code(usual) != ""


@pytest.mark.parametrize("view", ["topology", "evidence", "accuracy"])
def test_a_picture_stays_well_formed(path, view, tmp_path, qapp):
    assert gematlas("render", path, "--view", view, "-o", tmp_path / "a.svg").status == 0
    texts = "".join(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())
    assert f"<img src={BAIT}>" in texts
