"""Real agents with a made-up GPU, reached without Ray. test_ray.py has the real thing."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import threading
from collections import Counter
from contextlib import asynccontextmanager
from pathlib import Path

import numpy as np
import pytest

from modelblaster.engine.episode import session
from modelblaster.server.batch import pool, running
from modelblaster.server.batch.station import LostError, Slot
from modelblaster.server.cli import batches
from modelblaster.targets import discovery
from tests.batch.conftest import apply, blocks, host, kernel, project, speedups
from tests.capture.made_up import Recorder
from tests.cli.kernels import ROOT, SCALE, write
from tests.llm.endpoint import endpoint

KEY = "sk-a-secret-of-some-length"


class Nodes:
    def __init__(self, stage, home):
        self.stage, self.home, self.releases, self.agents, self._listed = stage, home, [""], [], False

    async def slots(self):
        if self._listed:
            await asyncio.Event().wait()
        self._listed = True
        return [Slot(str(number), f"node{number}", 0) for number in range(len(self.releases))]

    async def connect(self, slot, arguments):
        ours, theirs = socket.socketpair()
        command = [sys.executable, "-m", "tests.batch.standins", self.stage.folder, *arguments]
        env = {"PATH": os.environ["PATH"], "MODELBLASTER_HOME": self.home, "RELEASE": self.releases[int(slot.node)]}
        with theirs:
            self.agents.append(subprocess.Popen(command, stdin=theirs, stdout=theirs, cwd=ROOT, env=env))
        return await asyncio.open_unix_connection(sock=ours, limit=1 << 24)


@pytest.fixture
def nodes(stage, monkeypatch, tmp_path, tmp_path_factory):
    nodes = Nodes(stage, tmp_path_factory.mktemp("node"))

    @asynccontextmanager
    async def open_cluster(*_):
        nodes._listed = False
        yield nodes

    monkeypatch.setattr(batches, "open_cluster", open_cluster)
    project(tmp_path)
    yield nodes
    for agent in nodes.agents:
        agent.wait(30)  # none is left running


@pytest.fixture
def model(home, monkeypatch):
    """A language model that says the key back."""
    loop, context = asyncio.new_event_loop(), endpoint(lambda request: request.headers["authorization"])
    server = loop.run_until_complete(context.__aenter__())
    (thread := threading.Thread(target=loop.run_forever)).start()
    write(home / "config.toml", f'[llm]\nbase_url = "{server.url}"\nmodel = "small"\napi_key_env = "SOME_KEY"\n')
    monkeypatch.setenv("SOME_KEY", KEY)
    yield server
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.run_until_complete(context.__aexit__(None, None, None))
    loop.close()


def outcomes(cli):
    """By kernel."""
    cli("kb", "export", "all.jsonl")
    return Counter(each["episode"] for each in map(json.loads, Path("all.jsonl").read_text().splitlines()[1:]))


def test_all_that_a_job_needs_travels_but_the_key(cli, stage, nodes, model, tmp_path_factory):
    Path("include").rename("real")
    Path("include").symlink_to("real")
    write("modelblaster.toml", '[build]\nflags = ["-Iinclude"]\n')
    np.save("in.npy", np.ones(64, "f4"))
    write("src/b.cuh", '// @workload rows=8 cols=8 in[64]=load("../in.npy")\n' + Path("src/b.cuh").read_text())
    recorder, ones = Recorder(tmp_path_factory.mktemp("spool")), np.ones(4096, "f4")
    recorder.launch("kc", (1,), (64,), recorder.buffer(0, ones), recorder.buffer(1, ones), 64, 64)
    (Path(os.environ["MODELBLASTER_HOME"]) / "captures").mkdir()
    recorder.keep()
    here = cli("optimize", "src", "--no-llm", "--json").json
    write("src/scale.cl", SCALE)
    local = {each["kernel"]: each for each in stage.episodes()}
    nodes.releases = ["", "0.0.1"]

    ran = cli("optimize", "src", "--ray", "--json")
    there = {each["kernel"]: each for each in stage.episodes()}
    assert "going on without node1: it has ModelBlaster 0.0.1" in ran.err and len(nodes.agents) == 2
    assert ran.json["patch"] == here["patch"] and "modelblaster-worker" not in ran.out
    assert all(not Path(each["path"]).is_relative_to(Path.cwd()) for each in there.values())
    assert (there["ka"]["headers"], there["kc"]["captured"]) == (local["ka"]["headers"], local["kc"]["captured"])
    assert there["ka"]["headers"] and there["kc"]["captured"]
    *files, scale = ran.json["files"]
    assert "has no opencl:gpu or opencl:cpu device: node0: it has no such" in scale["kernels"][0]["reason"]
    assert all(each["changes"] == ["Bearer [key]", "key: None"] for file in files for each in file["kernels"])
    assert [each.headers["authorization"] for each in model.requests] == [f"Bearer {KEY}"] * 4


def test_nodes_learn_from_each_other_and_a_dead_agent_is_replaced(cli, stage, nodes):
    nodes.releases = ["", ""]
    stage.plan("kd", "die")
    ran = cli("optimize", "src", "--ray", "--json")
    episodes = stage.episodes()
    assert (ran.status, sorted(each["kernel"] for each in episodes)) == (0, ["ka", "kb", "kc", "kd", "kd"])
    assert "src/c.cu: lost node" in ran.err and "trying again (2 of 3)" in ran.err
    assert speedups(ran.json) == {"ka": 2, "kb": 2, "kc": 2, "kd": 3}
    assert "ka" in next(each["known"] for each in episodes if each["kernel"] == "kb")
    assert all(len(set(each["known"])) == len(each["known"]) for each in episodes[:-1])
    # The last outcomes of the agent that died may not have been sent.
    assert Counter(ka=1, kb=1, kd=1) <= outcomes(cli) <= Counter(each["kernel"] for each in episodes)
    apply(ran.json["patch"].encode())
    assert blocks() == [256, 256, 256, 512]


def test_retries_end_and_cost_other_files_nothing_and_what_was_verified_is_kept(cli, stage, nodes, monkeypatch):
    monkeypatch.setattr(running, "ATTEMPTS", 2)  # as each agent takes a second or two to start
    monkeypatch.setattr(pool, "LOSSES", 2)
    write("own/c.cu", Path("src/c.cu").read_text())
    write("own/later.cu", '#include "c.cu"\n' + kernel("ke") + host("ke"))
    stage.plan("kc", "die", "die")
    ran = cli("optimize", "own", "--ray", "--json")
    (kept, lost), (later,) = (each["kernels"] for each in ran.json["files"])
    assert (ran.status, kept["speedup"], lost["status"], later["speedup"], len(nodes.agents)) == (1, 3, "failed", 2, 3)
    assert "given up after 2 attempts" in lost["reason"] and "the same command resumes it" in ran.err
    stage.episodes()
    assert speedups(cli("optimize", "own", "--json").json) == {"kc": 3, "kd": 2, "ke": 2}
    assert stage.kernels()[:2] == ["kc", "kd"]


def test_a_slot_whose_agents_never_start_is_given_up(cli, nodes):
    async def connect(*_):
        nodes.tries += 1
        raise LostError("it ended")

    nodes.connect, nodes.tries = connect, 0
    ran = cli("optimize", "src", "--ray")
    assert (ran.status, nodes.tries, ran.err.count("going on without node0: it ended")) == (1, pool.LOSSES, 1)


def test_a_file_that_no_node_could_run_is_refused_here(cli, stage, nodes, monkeypatch):
    monkeypatch.setattr(session, "choose_device", discovery.choose_device)
    write("bad/a.cu", Path("src/c.cu").read_text())
    write("bad/cut.cl", SCALE[:-9])
    write("bad/deep.cl", "#if 1\n" * 999 + SCALE)
    nodes.releases = []
    other, cut, deep = cli("optimize", "bad", "--ray", "--device=opencl:cpu", "--json").json["files"]
    assert "opencl:cpu cannot run this file" in other["kernels"][0]["reason"]
    assert "no complete kernel" in cut["error"] and "nested more than" in deep["error"]


def test_ctrl_c_stops_the_node_and_keeps_its_gain_and_its_outcomes(cli, stage, nodes):
    stage.plan("ka", "interrupt")
    ran = cli("optimize", "src", "--ray", "--json")
    (file,) = ran.json["files"]
    assert (ran.status, file["interrupted"], speedups(ran.json), outcomes(cli)) == (130, True, {"ka": 3}, {"ka": 1})
