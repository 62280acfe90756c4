"""What crosses a connection, and what a judge does when that drops."""

import asyncio
import json
import socket
from pathlib import Path

import pytest

from modelblaster.engine.syntax.reader import read_unit
from modelblaster.engine.verify.remote import persisting
from modelblaster.engine.verify.remote.persisting import MOST_DROPS, Persisting
from modelblaster.engine.verify.sources import source_of
from modelblaster.engine.workload.subject import make_subject
from modelblaster.targets.device import DeviceKind
from modelblaster.targets.errors import HostError, LinkLostError
from modelblaster.targets.language import Language
from modelblaster.targets.remote import wire
from modelblaster.targets.remote.files import send_file
from modelblaster.targets.remote.packing import Packer, Unpacker

ROOT = Path(__file__).parents[2]


def crossed(packer, unpacker, value):
    table, raw = packer.pack(value)
    text = json.dumps(table)
    return unpacker.unpack(json.loads(text), raw), len(text)


@pytest.mark.parametrize("name", ["cuda/gemm_bf16.cu", "cuda/histogram.cu", "opencl/nbody.cl", "opencl/conv2d.cl"])
def test_a_subject_arrives_whole(name):
    path = ROOT / "examples" / name
    unit = read_unit(path.read_text(), Language(path.parent.name), path)
    subject = make_subject(unit, unit.kernels[0], DeviceKind.GPU)
    arrived, _ = crossed(Packer(), Unpacker(held={}.get), subject)
    assert arrived == subject and source_of(arrived) == source_of(subject)
    assert arrived.kernel is arrived.unit.kernels[0] and arrived.kernel.spelled == subject.kernel.spelled
    assert [each.span for each in arrived.kernel.body] == [each.span for each in subject.kernel.body]


def test_values_keep_their_types_and_a_long_text_crosses_as_a_change():
    packer, unpacker = Packer(), Unpacker()
    plain = ((1,), (1.0,), (True,), [float("inf")], {"k": b"\0\xff"}, frozenset({"\udcff"}), Language.RVV, None)
    assert repr(crossed(packer, unpacker, plain)[0]) == repr(plain)
    text = "".join(map(str, range(3000)))
    crossed(packer, unpacker, text)
    for turn in range(100):  # past what either end remembers
        edits = [text[:5000] + "1" * turn + text[5000:], text[: 9000 - turn], text]
        arrived, size = crossed(packer, unpacker, edits)
        assert arrived == edits and size < 2200


@pytest.mark.parametrize("value", [send_file, Path("x")])
def test_a_host_cannot_name_a_function_or_a_file_of_ours(value):
    with pytest.raises(KeyError):
        crossed(Packer(), Unpacker(), value)


async def test_an_end_that_falls_silent_is_taken_for_dead(monkeypatch):
    monkeypatch.setattr(wire, "BEAT_SECONDS", 0.001)
    ours, theirs = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=ours)
    with theirs, pytest.raises(wire.SilenceError):
        await wire.Wire(reader, writer, Unpacker()).listen(print)
    writer.close()


class Flaky:
    """Its connection drops at each screen that `drops` says, and is not there at each start that `away` says."""

    parallelism, warnings = 1, ()

    def __init__(self, drops, log, away=False):
        self.drops, self.log, self.away, self.is_lost = drops, log, away, False

    async def __aenter__(self):
        self.log.append("in")
        return self

    async def __aexit__(self, *_):
        self.log.append("out")

    async def baseline(self):
        if self.away:
            raise LinkLostError("it is away")

    async def screen(self, candidate, best):
        await asyncio.sleep(0)
        self.is_lost = self.is_lost or next(self.drops, False)
        if self.is_lost:
            raise LinkLostError("it dropped")
        return candidate


async def test_steps_side_by_side_share_one_new_judge():
    log, drops = [], iter([True])
    async with Persisting(lambda: Flaky(drops, log)) as judge:
        assert await asyncio.gather(*map(judge.screen, "abc")) == list("abc")
    assert log == ["in", "out"] * 2 and judge.warnings == ["it dropped; the search went on"]


async def test_a_link_that_keeps_dropping_is_given_up(monkeypatch):
    monkeypatch.setattr(persisting, "PAUSES", (0, 0))
    log, drops = [], iter([True] * 99)
    async with Persisting(lambda: Flaky(drops, log)) as judge:
        for _ in range(2):
            with pytest.raises(HostError, match=f"{MOST_DROPS + 1} drops"):
                await judge.screen("a")
    assert log == ["in", "out"] * (MOST_DROPS + 1) and "ended early" in judge.warnings[0]


async def test_one_absence_is_one_drop_until_it_outlasts_the_tries(monkeypatch):
    monkeypatch.setattr(persisting, "PAUSES", (0, 0))
    drops, away = iter([True, True, False, True]), iter([False, *[True, True, False] * 2, True, True, True])
    async with Persisting(lambda: Flaky(drops, [], next(away))) as judge:
        assert await judge.screen("a") == "a"
        assert judge.warnings == ["it dropped (2 drops in all); the search went on"]
        with pytest.raises(HostError, match=r"it is away \(tried 3 times\)"):
            await judge.screen("a")
