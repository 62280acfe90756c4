"""`optimize` on a kernel whose launch is elsewhere. The edit is real; the GPU and the search are stand-ins."""

import errno
import subprocess
from pathlib import Path

import pytest

from modelblaster.engine.episode import session
from modelblaster.engine.episode.results import OtherFile, Result, Status
from modelblaster.engine.rewrite.edit import apply_rewrite
from modelblaster.engine.verify.results import Comparison
from modelblaster.engine.workload.subject import launch_text, make_candidate
from modelblaster.server.cli.inputs import open_input
from modelblaster.server.cli.pairing import in_place_of
from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.language import Language
from tests.edit.rewrites import relaunch, replacing
from tests.project.workspaces import ROW_SUM, RUN, lay_out, subject_in

HOST = ("// größe\n" + '#include "k/sum.cuh"\n' + RUN).replace("\n", "\r\n").encode("latin-1")
FILES = {"src/k/sum.cuh": ROW_SUM.encode(), "src/main.cu": HOST}
EDITED = {"src/k/sum.cuh": ROW_SUM.replace("s = 0", "s = 0.f").encode(), "src/main.cu": HOST.replace(b"64", b"256")}


@pytest.fixture
def meanwhile(monkeypatch, tmp_path):
    """What is appended to the list is called during each episode."""
    actions = []

    async def run_episode(subject, *_):
        for action in actions:
            action()
        patches = replacing(subject, "s = 0", "s = 0.f")
        new = apply_rewrite(subject, relaunch(subject, "cdiv(rows,256)", "256", patches=patches))
        pairs = zip(subject.unit.launchers, new.unit.launchers, strict=True)
        others = tuple(OtherFile(old.path, old.text, each.text) for old, each in pairs)
        found = {"text": new.unit.text, "others": others, "comparison": Comparison(2.0, 1.0, 2.0, (1.9, 2.1))}
        return Result(subject.kernel.name, Status.IMPROVED, entry=new.kernel.name, **found)

    async def device(*_):
        return Device("cuda:0", "made up", Language.CUDA, DeviceKind.GPU)

    for name, stand_in in {"run_episode": run_episode, "choose_device": device, "roofline": device}.items():
        monkeypatch.setattr(session, name, stand_in)
    lay_out(tmp_path, FILES)
    return actions


def contents(root="."):
    files = (each for each in Path(root).rglob("*") if each.is_file())
    return {each.relative_to(root).as_posix(): each.read_bytes() for each in files}


def test_the_diff_covers_both_files_in_their_own_encodings(cli, meanwhile):
    ran = cli("optimize", "src/k/sum.cuh")
    assert contents() == FILES
    subprocess.run(["patch", "-p1", "--binary"], input=ran.raw, check=True, capture_output=True)
    assert contents() == EDITED


def test_in_place_writes_both(cli, meanwhile):
    document = cli("optimize", "src/k/sum.cuh", "--in-place", "--json").json
    (other,) = document["other_files"]
    assert (contents(), other["file"], other["written"]) == (EDITED, "src/main.cu", "src/main.cu")
    assert document["diff"].startswith("--- a/src/k/sum.cuh") and document["diff"].endswith(other["diff"])


def test_if_one_changed_meanwhile_neither_is_written_and_both_are_saved(cli, meanwhile):
    meanwhile.append(lambda: Path("src/main.cu").write_bytes(HOST + b"// more\r\n"))
    ran = cli("optimize", "src/k/sum.cuh", "--in-place")
    found = contents()
    assert (ran.status, "src/main.cu changed meanwhile" in ran.err) == (2, True)
    assert [found.pop(name) for name in FILES] == [ROW_SUM.encode(), HOST + b"// more\r\n"]
    assert sorted(found.values()) == sorted(EDITED.values())


def test_if_the_second_cannot_be_replaced_the_first_is_put_back(cli, meanwhile, monkeypatch):
    real = Path.replace

    def refusing(draft, target):
        if target.name == "main.cu":
            raise OSError(errno.EBUSY, "Device or resource busy", str(draft), None, str(target))
        return real(draft, target)

    monkeypatch.setattr(Path, "replace", refusing)
    ran = cli("optimize", "src/k/sum.cuh", "--in-place")
    assert (ran.status, "main.cu: Device or resource busy" in ran.err) == (2, True)
    assert {name: each for name, each in contents().items() if ".optimized-" not in name} == FILES


def test_one_output_file_needs_no_other_to_change(cli, meanwhile):
    document = cli("optimize", "src/k/sum.cuh", "--out", "new.cuh", "--json").json
    assert (document["kernels"][0]["entry"], document["other_files"]) == ("row_sum_fast", [])
    assert Path("new.cuh").read_text().startswith(ROW_SUM)


@pytest.mark.parametrize("output", [("--out", "copy/src"), ("--in-place",), ()])
def test_two_kernels_of_a_folder_share_a_host_file(cli, meanwhile, tmp_path, output):
    def doubled(files):
        other = {"src/k/tum.cuh": files["src/k/sum.cuh"].replace(b"_sum", b"_tum")}
        return files | other | {"src/main.cu": files["src/main.cu"] + files["src/main.cu"].replace(b"sum", b"tum")}

    lay_out(tmp_path, doubled(FILES))
    ran = cli("optimize", "src", *output)
    if not output:
        subprocess.run(["patch", "-p1", "--binary"], input=ran.raw, check=True, capture_output=True)
    assert contents("copy" if "--out" in output else ".") == doubled(EDITED)


def test_a_candidate_in_a_copy_is_verified_under_the_launch_there(tmp_path):
    original = subject_in(tmp_path / "old", FILES)
    other = open_input(lay_out(tmp_path / "new", EDITED)).read()
    candidate = make_candidate(in_place_of(original, other, "row_sum"), other.text)
    assert launch_text(candidate) == "grid=(cdiv(rows,256)) block=(256)"
