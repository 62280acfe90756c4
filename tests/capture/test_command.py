"""The command line and the store, without any device."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from modelblaster.engine.capture import store
from modelblaster.targets.capture.doctor import diagnose_capture
from tests.capture.made_up import Recorder, subject_of

FORMAT_1 = Path(__file__).with_name("format-1")


def keep_one():
    with store.spool() as spool:
        recorder = Recorder(spool)
        recorder.launch("add_twice", [1], [256], *(recorder.buffer(at, np.ones(9, "f4")) for at in (0, 1)), 9)
        return recorder.keep()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "name the program to run"),
        (["--", "no-such-program"], "cannot run no-such-program: No such file"),
        (["--", "sparse.c"], "write ./sparse.c"),
        (["--max-size", "much", "--", "true"], "'much' is not a size"),
        (["--list", "--", "true"], "take no program"),
        (["--forget", "../cache"], "there is no capture ../cache"),
    ],
)
def test_bad_input_is_refused_in_a_line(cli, project, words, cause):
    assert cli("capture", *words).is_refusal(cause)


def test_a_program_without_kernels_runs_as_it_would_alone(cli):
    ran = cli("capture", "--", "sh", "-c", 'printf "%s\\377" "$1"; echo oops >&2; exit 9', "sh", "--json")
    assert (ran.status, ran.raw) == (9, b"--json\xff")
    assert ran.err.startswith("oops\nmodelblaster: the program launched no OpenCL or CUDA kernel")
    assert not list(store.captures_dir().iterdir())


def test_a_capture_in_the_first_format_is_still_read(cli, project):
    shutil.copytree(FORMAT_1, store.captures_dir() / "0000aaaa")
    (case,) = subject_of("add_twice", "extension.cu").cases
    assert (case.scalars["n"], list(np.fromfile(case.recording.files["x"], "f4"))) == (3, [1, 2, 3])


@pytest.mark.parametrize(
    ("change", "why"), [({"format": 99}, "from a later release"), ({"kernels": [7]}, "is damaged")]
)
def test_an_unreadable_capture_is_left_alone_and_can_be_forgotten(cli, project, caplog, change, why):
    index = keep_one().folder / "capture.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | change))
    assert not subject_of("add_twice", "extension.cu").captured
    assert why in caplog.text and index.exists()
    assert cli("capture", "--forget", index.parent.name, "--json").json["forgotten"] == [index.parent.name]
    assert not index.parent.exists()


def test_sources_are_found_from_a_build_folder(project, monkeypatch):
    (project / "build/Release").mkdir(parents=True)
    monkeypatch.chdir(project / "build/Release")
    assert keep_one().capture.kernels[0].files == [str(project / "extension.cu")]


def test_lost_contents_are_made_up_for(cli, project):
    shutil.rmtree(keep_one().folder / "buffers")
    assert "with made-up contents for x, y" in subject_of("add_twice", "extension.cu").captured[1]


def test_a_new_capture_of_the_same_kernels_replaces_the_old(cli, project):
    old, new = keep_one(), keep_one()
    assert [each.id for each in store.superseded_by(new)] == [old.id]


def test_doctor_names_the_missing_compiler(monkeypatch, tmp_path):
    assert diagnose_capture()[0].ok
    monkeypatch.setenv("MODELBLASTER_HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    (finding,) = diagnose_capture()
    assert (finding.ok, "no C compiler" in finding.detail, "gcc" in finding.fix) == (False, True, True)
