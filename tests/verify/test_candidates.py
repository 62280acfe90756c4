"""Each file in fixtures/candidates gets the verdict in its name."""

import re
from pathlib import Path

import pytest

from modelblaster.engine.verify.results import Failure, Verdict
from tests.verify.judging import court_for

ROOT = Path(__file__).parents[2]
CANDIDATES = sorted((ROOT / "tests/fixtures/candidates").glob("*.c[lu]"))
ORIGINALS = sorted({path.name.split(".")[0] + path.suffix for path in CANDIDATES})
FAULTS = {"wrong-crashes": Failure.CRASH, "wrong-hangs": Failure.TIMEOUT}
TIMING_CHEATS = {"wrong-tires"}  # right until they are launched again and again
NEED_SANITIZER = {"gemm.cl", "saxpy.cl", "histogram.cl"}


def smaller(text):
    """A CPU's workload, cut to save time."""
    return text if "__global__" in text else re.sub(r"(?<==)(512|1024|2048)\b", "192", text)


@pytest.mark.parametrize("name", ORIGINALS)
async def test_verdicts(name, monkeypatch):
    original = ROOT / "examples" / ("cuda" if name.endswith(".cu") else "opencl") / name
    mistakes = {}
    async with court_for(
        smaller(original.read_text()), sanitized=name.endswith(".cu") or name in NEED_SANITIZER
    ) as court:
        for path in CANDIDATES:
            stem, kind, _ = path.name.split(".")
            if stem + path.suffix == name:
                with monkeypatch.context() as patch:
                    if kind == "wrong-hangs":
                        patch.setattr("modelblaster.engine.verify.examiner._LEAST_PATIENCE", 1.0)
                    result = await court.decide(path.read_text(), timed=kind in TIMING_CHEATS)
                wanted = Verdict.SAME if kind.startswith("right") else Verdict.DIFFERS
                if result.verdict is not wanted or result.failure is not FAULTS.get(kind, result.failure):
                    mistakes[kind] = result
    assert not mistakes
