"""A result goes into its folder whole, and costs the user no file."""

import json
from pathlib import Path

import pytest

from modelblaster.engine.errors import InputError
from modelblaster.engine.model.loop.publishing import MANIFEST, check_destination, publish

FIRST = {"model_new.py": "1", "kernels/old.cl": "old", "kernels/both.cl": "1"}
SECOND = {"model_new.py": "2", "kernels/new.cl": "new", "kernels/both.cl": "2"}


def folder(path, files):
    for name, text in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_text(text)
    return path


def contents(path):
    files = (each for each in path.rglob("*") if each.is_file() and each.name != MANIFEST)
    return {each.relative_to(path).as_posix(): each.read_text() for each in files}


@pytest.fixture
def out(tmp_path):
    assert publish(folder(tmp_path / "first", FIRST), tmp_path / "deep/out") == (tmp_path / "deep/out", "")
    return tmp_path / "deep/out"


def test_ours_are_replaced_and_the_users_stay(tmp_path, out):
    theirs = {"notes.txt": "mine", "kernels/mine.cl": "mine"}
    check_destination(folder(out, theirs))
    publish(folder(tmp_path / "second", SECOND), out)
    assert contents(out) == SECOND | theirs


@pytest.mark.parametrize("name", ["kernels/old.cl", "kernels/both.cl", "kernels/new.cl"])
def test_a_file_that_changed_meanwhile_sends_the_result_elsewhere(tmp_path, out, name):
    place, trouble = publish(folder(tmp_path / "second", SECOND), folder(out, {name: "mine"}))

    assert contents(out) == FIRST | {name: "mine"}
    assert contents(place) == SECOND
    assert name in trouble and str(place) in trouble


def test_a_failure_half_way_leaves_the_old_result(tmp_path, out, monkeypatch):
    rename = Path.rename

    def failing(source, target):
        if target == out / "kernels/new.cl":
            raise OSError(28, "No space left on device")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", failing)
    place, trouble = publish(folder(tmp_path / "second", SECOND), out)

    assert (contents(out), contents(place)) == (FIRST, SECOND)
    assert "No space left" in trouble
    check_destination(out)


def test_a_manifest_cannot_claim_what_is_outside(tmp_path, out):
    listed = json.loads((out / MANIFEST).read_text())["files"]
    (out / MANIFEST).write_text(json.dumps({"files": listed | {"../../first/model_new.py": listed["model_new.py"]}}))
    publish(folder(tmp_path / "second", SECOND), out)
    assert contents(tmp_path / "first") == FIRST


def test_places_that_cannot_be_used_are_refused_at_once(tmp_path):
    folder(tmp_path, {"model_new.py": "mine"})
    with pytest.raises(InputError, match="is not ours to replace"):
        check_destination(tmp_path)
    with pytest.raises(InputError, match="is not a folder"):
        check_destination(tmp_path / "model_new.py/out")
