"""Real OpenCL programs under `capture`, on the CPU's runtime."""

import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from modelblaster.engine.capture.store import captures, captures_dir
from modelblaster.engine.workload.spelling import spell, spell_launch
from modelblaster.targets.language import Language
from tests.capture.made_up import subject_of

LAUNCHES = {"multiply": 300, "blend": 1, "group_sums": 1}


def launches():
    (stored,) = captures()
    return {each.name: each.launches for each in stored.capture.kernels}


def test_a_c_program_gives_ranked_workloads(cli, project, built):
    ran = cli("capture", "--", built / "linked", "7")
    assert (ran.status, ran.out) == (7, "right\n")
    assert "modelblaster optimize sparse.cl --kernel multiply" in ran.err
    (listed,) = cli("capture", "--list", "--json").json["captures"]
    first = listed["kernels"][0]
    assert (first["name"], first["launches"], first["files"]) == ("multiply", 300, [str(project / "sparse.cl")])
    assert [each["flags"] for each in first["workloads"]] == [["-DGAIN=2.0f", "-cl-mad-enable"]]
    assert sum(each["share"] for each in listed["kernels"]) == pytest.approx(1)

    multiply, blend, sums = (subject_of(name, "sparse.cl") for name in LAUNCHES)
    assert multiply.build_flags == ("-DGAIN=2.0f", "-cl-mad-enable")
    assert "-DGAIN=2.0f rows=1000 global=(1024) local=(64), with its real data" in multiply.captured[1]
    (case,) = multiply.cases
    assert (spell_launch(case.launch, Language.OPENCL), case.aliases) == ("global=(rows) local=(64)", ())
    assert [name for name, each in case.buffers.items() if each.bounds] == ["starts", "columns"]
    assert list(np.fromfile(case.recording.files["starts"], "i4")[:4]) == [0, 1, 3, 6]
    assert blend.cases[0].aliases == (("x", "y"),)
    assert np.fromfile(blend.cases[0].recording.files["y"], "f4")[1] == 31 % 13 + 2 * (48 % 13)  # from the other queue
    assert spell(sums.cases[0].buffers["part"].elements) == "64"


def test_children_that_open_the_library_themselves_are_merged_even_if_they_are_killed(cli, project, built):
    as_layer, preloaded = (f"env -u {name} {built}/late" for name in ("LD_PRELOAD", "OPENCL_LAYERS"))
    ran = cli("capture", "--json", "--", "sh", "-c", f"{as_layer} & {preloaded} die; wait; exit 3")
    assert (ran.status, ran.json["status"], ran.err.count("right\n")) == (3, 3, 2)
    assert launches() == {name: 2 * count for name, count in LAUNCHES.items()}
    assert all(len(each["workloads"]) == 1 and each["workloads"][0]["has_contents"] for each in ran.json["kernels"])


def test_an_old_loader_without_layers_is_served_by_preloading(cli, project, built):
    assert cli("capture", "--", "env", "-u", "OPENCL_LAYERS", built / "linked", "die").status == 128 + signal.SIGKILL
    assert launches() == LAUNCHES


def test_an_interrupted_program_loses_nothing(project, built, executable):
    command = [executable, "capture", "--", built / "linked", "wait"]
    with subprocess.Popen(command, cwd=project, stdout=subprocess.PIPE, start_new_session=True) as capture:
        assert capture.stdout.readline() == b"right\n"
        capture.send_signal(signal.SIGINT)
        assert capture.wait(30) == 128 + signal.SIGINT
    assert launches() == LAUNCHES
    assert len(list(captures_dir().iterdir())) == 1


def test_a_pyopencl_program_with_kernels_in_strings(cli, project):
    ran = cli("capture", "--json", "--", sys.executable, "strings.py")
    assert (ran.status, ran.err.splitlines()[-1]) == (0, "-3 -4")
    kernels = {each["name"]: each for each in ran.json["kernels"]}
    assert subject_of("blend", "sparse.cl").build_flags == ("-DGAIN=(1.0f+2.0f)",)
    assert (kernels["count_up"]["files"], kernels["count_up"]["launches"]) == ([], 2)
    assert [each["has_contents"] for each in kernels["count_up"]["workloads"]].count(True) == 1
    Path("pasted.cl").write_text(
        "__kernel void count_up(__global long *x, const long step) {\n x[get_global_id(0)] += step;\n}"
    )
    for file in (kernels["count_up"]["source"], "pasted.cl"):
        assert -5 in [each.scalars["step"] for each in subject_of("count_up", file).cases]


def test_the_size_cap_holds(cli, project, built):
    ran = cli("capture", "--max-size", "5K", "--", built / "linked")
    assert 0 < captures()[0].size() <= 5 * 1024
    assert "Not all contents were kept" in ran.err
    (kernel,) = cli("optimize", "sparse.cl", "--kernel", "multiply", "--json").json["kernels"]
    assert kernel["status"] == "needs-input" and "were not kept (see --max-size)" in kernel["reason"]
    assert "with made-up contents for" in subject_of("blend", "sparse.cl").captured[1]


def test_a_changed_signature_sets_the_capture_aside(cli, project, built):
    cli("capture", "--", built / "linked")
    file = Path("sparse.cl")
    text = file.read_text()
    file.write_text(text.replace("kept", "old").replace("GAIN * x[i]", "x[i] * GAIN"))
    assert subject_of("blend", file).cases[0].scalars["old"] == 0
    for new, why in {
        "int kept, int n": "`kept` was f32 then and is i32 now",
        "int n, float kept": "`n` has moved among the parameters",
        "float kept, int n, int m": "`blend` had 4 parameters then and has 5 now",
    }.items():
        file.write_text(text.replace("float kept, int n", new))
        subject = subject_of("blend", file)
        assert f"is set aside, as {why}; run `modelblaster capture` again" in subject.captured[0]
        assert subject.cases[0].recording is None


def test_verify_runs_the_captured_launch(cli, project, built):
    cli("capture", "--", built / "linked")
    Path("new.cl").write_text(Path("sparse.cl").read_text().replace("GAIN * x[i]", "x[i] * GAIN"))
    (found,) = cli("verify", "sparse.cl", "new.cl", "--kernel", "blend", "--json", "--budget=999").json["kernels"]
    assert (found["verdict"], "the captured data" in found["checks"]) == ("same", True), found
    assert found["captured"][1] == "-DGAIN=2.0f kept=0 n=1000 global=(1024), with its real data"
