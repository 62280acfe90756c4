"""A real cluster of two nodes on loopback, with real episodes."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

from modelblaster.server.batch.cluster import _environment
from tests.batch.conftest import apply
from tests.cli.kernels import ROOT, write

DOUBLE = """#include "factor.h"
// @workload n=256 x[n] y[n]
void NAME(const float *x, float *y, size_t n)
{
    for (size_t i = 0; i < n; i++) y[i] = FACTOR * x[i];
}
"""


def kill(process):
    """With all that it started, as when a machine loses power."""
    with suppress(psutil.Error):
        for each in [top := psutil.Process(process.pid), *top.children(recursive=True)]:
            with suppress(psutil.Error):
                each.kill()
    process.wait()


def agents(node):
    found = []
    for each in psutil.Process(node.pid).children(recursive=True):
        with suppress(psutil.Error):
            found += [each] * ("modelblaster.server.batch.agent" in each.cmdline())
    return found


@pytest.fixture
def cluster(tmp_path, tmp_path_factory, home, monkeypatch):
    """The address, and each node's process. Where bubblewrap works, the nodes cannot see our files or our home."""
    if not find_spec("ray"):
        pytest.skip("Ray is not installed")
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
    blind = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", tmp_path, "--tmpfs", home, "--die-with-parent"]
    blind = blind if shutil.which("bwrap") and not subprocess.run([*blind, "true"]).returncode else []
    env = os.environ | {"MODELBLASTER_HOME": str(tmp_path_factory.mktemp("nodes"))}
    with ExitStack() as stack:
        folder, address, nodes = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")), [], []
        for _ in range(2):
            command = [*blind, sys.executable, "-m", "tests.batch.ray_node", folder, *address]
            nodes.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT, env=env))
            stack.callback(kill, stack.enter_context(nodes[-1]))
            address = [nodes[-1].stdout.readline().decode().strip()]
            assert address[0].startswith("127.0.0.1:")
        yield address[0], nodes


def test_a_batch_outlives_one_of_two_nodes(cli, cluster, executable):
    address, (head, other) = cluster
    write("modelblaster.toml", "")
    write("include/factor.h", "#include <riscv_vector.h>\n#define FACTOR 2.0f\n")
    for name in ("one", "two"):
        write(f"src/{name}.c", "#include <riscv_vector.h>\n" + DOUBLE.replace("NAME", name))
    command = [executable, "optimize", "src", "--ray", address, "--json", "--max-evals", "1", "--budget", "300"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as batch:
        busy = set()
        for line in batch.stderr:
            busy |= {line.partition(" on ")[2].partition(":")[0]} if line.startswith("src/") else set()
            if len(busy) == 2:
                break
        assert len(busy) == 2
        kill(other)
        out, err = batch.communicate()

    files = json.loads(out)["files"]
    assert (batch.returncode, [each["kernels"][0]["status"] for each in files]) == (0, ["improved"] * 2)
    assert (sorted(each["attempts"] for each in files), len({each["node"] for each in files})) == ([1, 2], 1)
    assert "the node died" in err and "trying again (2 of 3)" in err
    assert not agents(head)
    cli("kb", "export", "all.jsonl")
    records = map(json.loads, Path("all.jsonl").read_text().splitlines())
    confirmed = [each["episode"] for each in records if each.get("outcome") == "confirmed"]
    assert len(confirmed) == len(set(confirmed)) == 2
    apply(json.loads(out)["patch"].encode())
    assert all("__riscv_vfmul" in each.read_text() for each in Path("src").iterdir())


def test_ray_is_given_no_secret(monkeypatch, tmp_path):
    for name in ("MODELBLASTER_API_KEY", "OPENAI_API_KEY", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "secret")
    assert all("secret" not in _environment(tmp_path, is_joining).values() for is_joining in (False, True))
