"""The commands that use a device or the knowledge base, for real."""

import signal
import subprocess
import sys

import psutil
import pytest

from modelblaster.engine.syntax.reader import read_unit
from modelblaster.server.cli.pairing import pair_kernels
from modelblaster.targets.language import Language
from tests.cli.kernels import ROOT, SCALE, write
from tests.targets.processes import survivors

CPU = ("--device", "opencl:cpu", "--budget", "9999", "--seed", "1")


def test_verify_accepts_another_name_and_launch(cli):
    candidate = """// @launch global=(cdiv(count,2)) local=(32)
__kernel void pairs(__global float *v, int count)
{
    for (int i = 2 * get_global_id(0); i < min(count, 2 * (int)get_global_id(0) + 2); i++) v[i] *= 0.7;
}
"""
    ran = cli("verify", write("a.cl", SCALE), write("b.cl", candidate), "--json", *CPU)
    assert (ran.status, ran.json["verdict"], ran.json["kernels"][0]["entry"]) == (0, "same", "pairs")
    assert ran.json["speedup"] > 0


def test_verify_shows_a_failing_case(cli):
    ran = cli("verify", write("a.cl", SCALE), write("b.cl", SCALE.replace("0.7", "0.8")), *CPU)
    assert (ran.status, "scale: differs" in ran.out, "expected" in ran.out) == (1, True, True)


def test_verify_gives_the_candidate_its_own_headers(cli):
    write("a/gain.h", "#define GAIN 0.7\n"), write("b/gain.h", "#define GAIN 0.8\n")
    text = '#include "gain.h"\n' + SCALE.replace("0.7", "GAIN")
    assert cli("verify", write("a/k.cl", text), write("b/k.cl", text), *CPU).status == 1


def test_verify_does_not_know_a_candidate_that_it_cannot_call(cli):
    ran = cli("verify", write("a.cl", SCALE), write("b.cl", SCALE.replace("int n", "int n, int m")), "--json", *CPU)
    assert (ran.status, ran.json["verdict"], ran.json["speedup"]) == (2, "unknown", None)
    assert "takes 3 arguments" in ran.json["reason"]


def kernels(*names, body=""):
    return "".join(f"__kernel void {name}() {{{body}}}\n" for name in names)


VARIANT = "// A faster a that needs its own launch:\n" + kernels("a_fast")


@pytest.mark.parametrize(
    ("candidate", "pairs"),
    [
        (kernels("b", "a"), "a:a b:b"),
        (kernels("b", "c"), "a:c b:b"),
        (kernels("c", "d"), "a:a b:b"),
        (kernels("a") + VARIANT + kernels("b"), "a:a_fast b:b"),
        (kernels("a", body="return;") + VARIANT + kernels("b"), "a:a a:a_fast b:b"),
    ],
    ids=range(5),
)
def test_kernels_pair_by_name(candidate, pairs):
    units = (read_unit(text, Language.OPENCL) for text in (kernels("a", "b"), candidate))
    assert [f"{kernel.name}:{entry}" for kernel, entry in pair_kernels(*units, None, None)] == pairs.split()


def test_devices_and_doctor_find_the_cpu(cli):
    cpu = next(device for device in cli("devices", "--json").json["devices"] if device["kind"] == "cpu")
    assert cpu["id"] in cli("devices").out
    findings = {each["name"]: each["ok"] for each in cli("doctor", "--json").json["findings"]}
    assert findings == findings | {cpu["id"]: True, "settings": True, "knowledge base": True}


def test_kb_commands_do_not_ask_without_a_terminal(cli, home, monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)  # as when it is closed
    shipped = cli("kb", "show", "--json").json["outcomes"]
    assert cli("kb", "--json", "export", "all.jsonl").json["exported"] == shipped
    assert cli("kb", "reset", "--empty").status == 0
    assert cli("kb", "show").out.startswith("0 outcomes")
    assert cli("kb", "import", "all.jsonl", "--json").json["added"] == shipped


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_everything_and_writes_nothing(executable, tmp_path, number):
    text = (ROOT / "examples/opencl/gemm.cl").read_text()
    path = write(tmp_path / "gemm.cl", text)
    command = [executable, "optimize", path, "--in-place", *CPU]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stderr.readline()
        while not (workers := psutil.Process(process.pid).children(recursive=True)):
            assert process.poll() is None
        process.send_signal(number)
        out, err = process.communicate(timeout=60)
    assert (process.returncode, out, err.splitlines()[-1]) == (128 + number, "", "modelblaster: interrupted")
    assert "Traceback" not in err and path.read_text() == text
    assert not survivors(workers)
