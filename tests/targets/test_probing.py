"""Microbenchmarks, notes, and `modelblaster devices probe`."""

import json
import math
from dataclasses import replace
from types import SimpleNamespace

import pytest

from modelblaster.server.cli.main import main
from modelblaster.targets.client import Worker
from modelblaster.targets.compiler import Compiler
from modelblaster.targets.device import Device, DeviceKind, Roofline
from modelblaster.targets.discovery import choose_device
from modelblaster.targets.errors import DeviceError
from modelblaster.targets.facts import features, measuring, microbenchmarks, notes, probing, sampling, vector_costs
from modelblaster.targets.facts.caches import levels
from modelblaster.targets.facts.catalogue import CATALOGUES
from modelblaster.targets.facts.features import Support
from modelblaster.targets.facts.figures import MEASUREMENTS, Figure, Measurements
from modelblaster.targets.facts.rules import rules_for
from modelblaster.targets.language import Language

KIB = 1024
GPU = Device("cuda:0", "A GPU", Language.CUDA, DeviceKind.GPU, architecture="sm_90", driver="1", compiler="NVRTC")
SIZES = [count << power for power in range(11, 26) for count in (4, 5, 6, 7)]
STEADY, NOISY = Figure("stride.8", "Strides", "8 B", 2, "x"), Figure("stride.16", "Strides", "16 B", 9, "x", 0.4)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("MODELBLASTER_HOME", str(tmp_path))


def returning(value):
    async def call(*_, **__):
        if isinstance(value, Exception):
            raise value
        return value

    return call


def latency(size):
    translation = 1 + 0.3 * (size > 384 * KIB)
    return 1 if size <= 48 * KIB else 4 * translation if size <= 1024 * KIB else 15 if size <= 32768 * KIB else 120


def test_caches_are_read_off_the_steps_despite_disturbed_points():
    curve = {size: latency(size) for size in SIZES} | {16 * KIB: 9, 128 * KIB: 40, 4096 * KIB: 200, 8192 * KIB: 2}
    assert [level.size for level in levels(curve)] == [48 * KIB, 1024 * KIB, 32768 * KIB, None]


def test_a_flat_curve_shows_no_cache():
    assert [level.size for level in levels(dict.fromkeys(SIZES, 5.0))] == [None]


async def test_the_best_run_counts_and_only_an_unsettled_figure_gets_more():
    runs = {"calm": iter([2.0] * 99), "disturbed": iter([9.0, 3.0, 6.0, 5.0, 3.0]), "wild": iter(range(999, 0, -40))}

    async def time(plans, flush):
        return [next(runs[plan[0]]) for plan in plans]

    calm, disturbed, wild = experiments = [sampling.Experiment(name, 2) for name in runs]
    wild.samples = [2000.0]
    await sampling.sample(SimpleNamespace(time=time), experiments, math.inf)
    assert (calm.seconds, len(calm.samples)) == (1.0, 3)
    assert (disturbed.seconds, disturbed.spread, len(disturbed.samples)) == (1.5, 0, 5)
    assert Figure("", "", "", wild.seconds, "seconds", wild.spread).is_noisy


async def test_the_microbenchmarks_run(device, monkeypatch):
    monkeypatch.setattr(microbenchmarks, "_SECONDS", 0)
    monkeypatch.setattr(sampling, "_LEAST_ROUNDS", 1)
    async with Worker(replace(device, compute_units=1)) as worker:
        figures = await microbenchmarks.measure(worker, most_bytes=1 << (19 if device.kind == "gpu" else 17))
    assert {"cache.memory.latency", "local.gain", "stride.64", "atomic.contended"} <= {each.id for each in figures}
    assert all(0 < each.value < math.inf for each in figures)


async def test_the_microbenchmarks_compile_for_cuda():
    pytest.importorskip("cuda.bindings", reason="the cuda extra is not installed")
    async with Compiler(GPU) as compiler:
        reports = (await compiler.build(microbenchmarks.source())).reports
    assert (reports["reread_local"]["local_bytes"], reports["reread_global"]["local_bytes"]) == (8 * KIB, 0)


async def test_compile_probes_run_once_and_their_failures_become_rules(monkeypatch):
    pytest.importorskip("cuda.bindings", reason="the cuda extra is not installed")
    catalogue = CATALOGUES[Language.CUDA]
    monkeypatch.setitem(CATALOGUES, Language.CUDA, replace(catalogue, features=catalogue.features[:2]))
    found = await features.features_of(GPU)
    assert [each.compiles for each in found] == [True, False]
    assert "__shfl_xor" in [each.name for each in rules_for(GPU)]
    monkeypatch.setattr(features, "Compiler", None)
    assert await features.features_of(GPU) == found


async def test_a_modelled_core_gets_estimates_and_no_caches(monkeypatch):
    monkeypatch.setattr(vector_costs, "_TOPICS", {"Loops": {"axpy_scalar": "scalar", "axpy_m4": "LMUL 4"}})
    found = await measuring.measure(await choose_device(Language.RVV, "rvv:spacemit-x60"))
    assert {each.unit for each in found.figures} == {"cycles"}
    assert found.value("vector.axpy_scalar") > 4 * found.value("vector.axpy_m4")
    assert "knows no caches" in found.remarks[0]


async def test_notes_need_no_probe_and_are_richer_after_one(monkeypatch):
    monkeypatch.setattr(notes, "roofline", returning(Roofline(4e12, 6e13, 5e-6)))
    monkeypatch.setattr(notes, "features_of", returning([Support("shuffles", True), Support("wgmma", False)]))
    before = await notes.notes_on(GPU)
    assert {each.rpartition("[")[2] for each in before} == {"device query]", "measured]", "compile probes]"}
    assert "These do not compile: wgmma. [compile probes]" in before
    MEASUREMENTS.write(GPU, Measurements((STEADY, NOISY)))
    assert set(await notes.notes_on(GPU)) - set(before) == {"Strides: 8 B = 2.0x. [measured]"}
    assert await notes.notes_on(replace(GPU, driver="2")) == before
    monkeypatch.setattr(notes, "roofline", returning(DeviceError("it is gone")))
    assert len(await notes.notes_on(replace(GPU, driver="2"))) == len(before) - 1


async def test_a_probed_device_is_measured_again_under_a_new_driver(monkeypatch):
    monkeypatch.setattr(measuring, "measure", returning(Measurements((STEADY,))))
    await measuring.renew(GPU)
    assert MEASUREMENTS.read(GPU) is None  # nobody asked for it
    MEASUREMENTS.write(GPU, Measurements((NOISY,)))
    await measuring.renew(GPU)
    await measuring.renew(updated := replace(GPU, driver="2"))
    assert (MEASUREMENTS.read(GPU).figures, MEASUREMENTS.read(updated).figures) == ((NOISY,), (STEADY,))
    monkeypatch.setattr(measuring, "measure", returning(DeviceError("it is gone")))
    await measuring.renew(broken := replace(GPU, driver="3"))
    assert not MEASUREMENTS.is_stale(broken)


def test_the_command_prints_a_table_or_json(cpu, monkeypatch, capsys):
    monkeypatch.setattr(probing, "measure", returning(Measurements((STEADY, NOISY), ("It was busy.",))))
    monkeypatch.setattr(probing, "features_of", returning([Support("half arithmetic", False, "not allowed")]))
    monkeypatch.setattr(probing, "notes_on", returning(("A note. [measured]",)))
    MEASUREMENTS.write(replace(cpu, driver="older"), Measurements())
    assert main(["devices", "probe", "--device", cpu.id]) == 0
    table = " ".join(capsys.readouterr().out.split())
    for part in ("compiler has changed", "8 B 2.0x 16 B 9.0x noisy", "Does not half arithmetic", "It was busy."):
        assert part in table
    assert main(["devices", "--json", "probe", "--device", cpu.id]) == 0
    (found,) = json.loads(capsys.readouterr().out)["devices"]
    assert (found["id"], found["was_stale"], [each["noisy"] for each in found["figures"]]) == (cpu.id, False, [0, 1])
    assert MEASUREMENTS.read(cpu).value("stride.8") == 2
    assert main(["devices", "probe", "--device", "opencl:9.9"]) == 2
