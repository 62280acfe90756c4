"""A batch on this machine: its journal, its table and its patch."""

import json
import re
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from modelblaster.engine.episode import session
from modelblaster.server.cli import optimize_folder
from modelblaster.targets.errors import HostError
from tests.batch.conftest import apply, blocks, host, kernel, project, speedups
from tests.project.workspaces import GPU, lay_out


@pytest.fixture(autouse=True)
def files(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("rescued")))
    return project(tmp_path)


def test_it_ends_with_one_patch_and_a_table(cli, stage):
    ran = cli("optimize", "src", "--patch", "all.patch")
    assert (ran.status, ran.out.count("+++ b/src/main.cu")) == (0, 1)
    assert ["src/c.cu", "kd", "improved", "cuda:0", "2.00x"] in map(str.split, ran.out.splitlines())
    assert "4 kernels in 3 files: 4 improved." in ran.out and Path("all.patch").read_bytes() in ran.raw
    apply(ran.raw)
    assert blocks() == [256] * 4


@pytest.mark.parametrize("output", [(), ("--in-place",)])
def test_files_of_one_program_are_not_given_helpers_of_one_name(cli, stage, tmp_path, output):
    for name, mishap in (("ka", "helper"), ("kb", "helper"), ("kc", "interrupt")):
        stage.plan(name, mishap)
    cli("optimize", "src", *output)
    patch = cli("optimize", "src", "--json", *output).json["patch"]
    assert stage.kernels() == ["ka", "kb", "kc", "kc", "kd"] and "compiled with" not in patch
    project(tmp_path)
    apply(patch.encode())
    a, b = (Path("src", name).read_text().partition("\n")[0] for name in ("a.cuh", "b.cuh"))
    assert a == "__device__ void helper() {}" != b and b.startswith("__device__ void helper")


def test_the_patch_file_is_right_in_any_encoding(cli, stage, tmp_path):
    texts = {name: (f"// größe\n{kernel(name)}{host(name)}").replace("\n", "\r\n") for name in ("wide", "narrow")}
    lay_out(tmp_path, {"e/w.cu": texts["wide"].encode("utf-16"), "e/n n.cu": texts["narrow"].encode("latin-1")})
    assert cli("optimize", "e", "--out", "copy", "--patch", "all.patch").status == 0
    apply(Path("all.patch").read_bytes())
    assert all(each.read_bytes() == Path("e", each.name).read_bytes() for each in Path("copy").iterdir())
    assert "0.f" in Path("e/w.cu").read_text("utf-16")


def test_the_patch_applies_whatever_the_names_and_says_where(cli, stage, tmp_path, monkeypatch):
    names = ['e/"日本 語".cu', "e/back\\slash\t.cu", "e/new\nline é.cu", "e/no\xa0break.cu"]
    lay_out(tmp_path, {name: kernel(f"k{at}") + host(f"k{at}") for at, name in enumerate(names)})
    monkeypatch.chdir("src")
    ran = cli("optimize", "../e", "--patch", "../all.patch")
    root = Path(re.search(r"`git apply` in (.*)\.", ran.out)[1])
    assert (tmp_path / "all.patch").read_bytes() in ran.raw
    monkeypatch.chdir(root)
    apply(ran.raw)
    assert all("0.f" in (tmp_path / name).read_text() for name in names)


@pytest.mark.parametrize("output", [(), ("--out", "copy"), ("--in-place",)])
def test_it_resumes_at_the_kernel_where_it_stopped(cli, stage, tmp_path, output):
    stage.plan("kd", "interrupt")
    ran = cli("optimize", "src", *output)
    assert (ran.status, "the same command resumes it" in ran.err, stage.kernels()) == (
        130,
        True,
        ["ka", "kb", "kc", "kd"],
    )
    assert ["src/c.cu", "interrupted"] in map(str.split, ran.out.splitlines())

    ran = cli("optimize", "src", "--json", *output)
    assert (ran.status, "had finished 2 of 3 files; --no-resume" in ran.err, stage.kernels()) == (0, True, ["kd"])
    assert speedups(ran.json) == {"ka": 2, "kb": 2, "kc": 2, "kd": 3}  # the gain that it held was not beaten
    assert [each["resumed"] for each in ran.json["files"]] == [True, True, False]
    assert blocks() == ([256, 256, 256, 512] if "--in-place" in output else [64] * 4)
    project(tmp_path)
    apply(ran.json["patch"].encode())
    assert blocks() == [256, 256, 256, 512]


@pytest.mark.parametrize(
    ("changed", "again"), [("include/size.h", ["ka"]), ("src/main.cu", ["ka", "kb"]), ("src/c.cu", ["kc"])]
)
def test_what_has_changed_is_done_again(cli, stage, files, changed, again):
    stage.plan("kd", "interrupt")
    cli("optimize", "src")
    stage.episodes()
    Path(changed).write_text(files[changed] + "// more\n")
    ran = cli("optimize", "src")
    assert (stage.kernels(), "has changed, so it is done again" in ran.err) == ([*again, "kd"], True)
    apply(ran.raw)


@pytest.mark.parametrize("why", ["finished", "--no-resume", "--seed=1", "later format", "damaged"])
def test_it_starts_afresh(cli, stage, home, why):
    stage.plan("kb", "interrupt" * (why != "finished"))
    cli("optimize", "src")
    stage.episodes()
    for entry in home.glob("batches/*/*") if why in ("later format", "damaged") else ():
        entry.write_text(json.dumps(json.loads(entry.read_text()) | {"format": 2})[: 9 if why == "damaged" else None])
    ran = cli("optimize", "src", *[why] * why.startswith("--"))
    assert (ran.status, stage.kernels(), "resuming" in ran.err) == (0, ["ka", "kb", "kc", "kd"], False)
    assert bool(list(home.glob("batches/*"))) == (why == "--seed=1")


def test_neither_a_half_typed_file_nor_a_fault_of_ours_goes_unsaid_or_stops_the_rest(cli, stage, tmp_path):
    lay_out(tmp_path, {"src/cut.cu": kernel("cut")[:-9], "src/declared.cuh": "__global__ void other(float *x);\n"})
    stage.plan("ka", "fault")
    ran = cli("optimize", "src")
    assert (ran.status, "3 kernels in 4 files: 3 improved. 2 files had an error." in ran.out) == (1, True)
    assert "src/a.cuh: internal error: ZeroDivisionError" in ran.err and "src/cut.cu holds no complete" in ran.err
    apply(ran.raw)
    assert blocks() == [64, 256, 256, 256]


@pytest.mark.parametrize("is_away", [True, False])
def test_it_can_be_resumed_if_a_kernel_failed_as_its_host_was_lost(cli, stage, monkeypatch, is_away):
    async def there(*_):
        return replace(GPU, id="lab/cuda:0", host="lab")

    async def away(*_):
        raise HostError("cannot reach lab")

    monkeypatch.setattr(session, "choose_device", there)
    monkeypatch.setattr(optimize_folder, "choose_device", away if is_away else there)
    stage.plan("kd", "fail")
    ran = cli("optimize", "src", "--json")
    assert (ran.status, ran.json["summary"]["finished"], len(stage.episodes())) == (1, not is_away, 4)
    if is_away:
        assert (cli("optimize", "src").status, stage.kernels()) == (0, ["kd"])


def test_it_runs_without_a_journal_if_need_be(cli, stage, home):
    (home / "batches").write_text("")
    ran = cli("optimize", "src")
    assert (ran.status, "could not be resumed" in ran.err) == (0, True)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("src/c.cu", "--ray"), "--ray is for a folder"),
        (("src", "--patch", "src/c.cu"), "would write over"),
        (("src", "--patch", "nowhere/all.patch"), "cannot write"),
    ],
)
def test_a_bad_option_costs_no_search(cli, stage, words, cause):
    assert cli("optimize", *words).is_refusal(cause) and not stage.kernels()
