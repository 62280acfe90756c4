"""`modelblaster model`, from a file to a folder that loads."""

import pytest
import torch

from modelblaster.engine.model.output.folder import MODEL_FILE
from tests.cli.conftest import cli, home  # noqa: F401
from tests.model.folders import IMPORTS, load

pytestmark = pytest.mark.usefixtures("home")

SLOW = """
class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layer = nn.Linear(width, width, bias=False)

    def forward(self, x):
        return self.layer(x).relu()

def get_inputs(): return [torch.randn(192, 192)]
def get_init_inputs(): return [192]
"""


def test_a_model_is_made_faster_and_loads_from_its_folder(cli, tmp_path):  # noqa: F811
    (tmp_path / "net.py").write_text(IMPORTS + SLOW)
    ran = cli("model", "net.py", "--out", "fast", "--device", "opencl:cpu", "--max-evals", 2, "--json")
    found = ran.json

    assert (ran.status, found["schema"], found["status"], found["verified"]) == (0, 1, "improved", True)
    assert (found["baseline"], found["device"]["timing"], found["written"]) == ("plain-lowering", "measured", "fast")
    assert found["interval"][0] <= found["speedup"] <= found["interval"][1]
    assert [op for each in found["partitions"] for op in each["ops"]] == ["linear", "relu"]
    slowest = max(found["partitions"], key=lambda each: each["share"])
    assert (slowest["implementation"], slowest["had_episode"]) == ("generated", True)
    assert slowest["techniques"] and (tmp_path / "fast" / slowest["file"]).exists()
    assert "faster than the plain lowering" in (tmp_path / "fast/report.md").read_text()

    model, x = load(tmp_path / "fast").ModelNew(192), torch.randn(192, 192)
    with torch.no_grad():
        assert model.why_fallback(x) is None
        torch.testing.assert_close(model(x), (x @ model.layer.weight.T).relu())


def test_bad_input_gets_one_line(cli, tmp_path):  # noqa: F811
    (tmp_path / "net.py").write_text(IMPORTS + SLOW)
    (tmp_path / MODEL_FILE).write_text("# The user's own.")

    assert cli("model", "missing.py").is_refusal("missing.py")
    assert cli("model", "net.py", "--budget", "0").is_refusal("--budget")
    assert cli("model", "net.py", "--device", "opencl:cpu", "--out", ".").is_refusal("is not ours to replace")


def test_a_missing_device_is_a_failure_with_its_reason(cli, tmp_path):  # noqa: F811
    (tmp_path / "net.py").write_text(IMPORTS + SLOW)
    ran = cli("model", "net.py", "--device", "opencl:7.7")
    assert ran.status == 1
    assert "net: failed" in ran.out and "there is no device opencl:7.7" in ran.out
