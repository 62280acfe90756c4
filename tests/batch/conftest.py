import re
import subprocess
from pathlib import Path

import pytest

from tests.batch.standins import Stage, install
from tests.cli.conftest import cli, executable, home  # noqa: F401
from tests.project.workspaces import ROW_SUM, RUN, lay_out


@pytest.fixture
def stage(tmp_path_factory, monkeypatch, home):  # noqa: F811
    install(stage := Stage(tmp_path_factory.mktemp("stage")), monkeypatch.setattr)
    return stage


def kernel(name):
    return ROW_SUM.replace("row_sum", name)


def host(*names):
    return "".join(RUN.replace("row_sum", name).replace("run", f"run_{name}") for name in names)


def project(root):
    """`a` and `b` share a launcher, and `c` and `d` share a file."""
    files = {
        "src/a.cuh": '#include "size.h"\n' + kernel("ka"),
        "src/b.cuh": kernel("kb"),
        "src/c.cu": kernel("kc") + kernel("kd") + host("kc", "kd"),
        "src/main.cu": '#include "a.cuh"\n#include "b.cuh"\n' + host("ka", "kb"),
        "include/size.h": "#define SIZE 4\n",
    }
    lay_out(root, files)
    return files


def apply(patch):
    subprocess.run(["git", "apply"], input=patch, check=True)


def blocks():
    """The block size of each launch."""
    text = Path("src/main.cu").read_text() + Path("src/c.cu").read_text()
    return list(map(int, re.findall(r"threads = (\d+)", text)))


def speedups(document):
    return {each["name"]: each["speedup"] for file in document["files"] for each in file["kernels"]}
