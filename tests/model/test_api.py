"""The Python function."""

import threading
from collections import namedtuple

import pytest
import torch
from torch import nn

from modelblaster.server.api import InputError, optimize


async def test_a_live_module_gets_kernels_and_goes_on_sharing_its_weights():
    """Async, as in a notebook. The classes cannot be imported, as a script's cannot."""

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = nn.Parameter(torch.rand(16))
            self.gate = lambda x: x * self.gain

        def forward(self, x, *, shift):
            return Scores(self.gate(x).tanh() + shift)

    net, x = Net().eval(), torch.randn(4, 16)
    forward = Net.forward
    faster, report = optimize(net, x, {"shift": 2.0}, device="opencl:cpu", budget=0.5)
    assert (report["verified"], report["written"], report["partitions"][0]["implementation"]) == (
        True,
        None,
        "generated",
    )
    assert isinstance(faster, Net)
    assert Net.forward is forward
    with torch.no_grad():
        net.gain.mul_(-3)
        assert faster.why_fallback(x, shift=2.0) is None
        torch.testing.assert_close(faster(x, shift=2.0).logits, net(x, shift=2.0).logits)
        torch.testing.assert_close(faster(x[:2], shift=1.0), net(x[:2], shift=1.0))
    faster(x, shift=2.0).logits.sum().backward()
    assert net.gain.grad is not None


Scores = namedtuple("Scores", "logits")


def locked():
    module = nn.ReLU()
    module.lock = threading.Lock()
    return module


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (torch.relu, {}, "not a plain torch.nn.Module"),
        (locked(), {}, "cannot be sent to a worker .*lock"),
        (nn.Linear(2, 2, device="meta"), {}, "on cpu and meta"),
        (nn.ReLU(), {"device": "cuda:0"}, "the tensors are on the host"),
        (nn.ReLU(), {"precision": "loose"}, "`precision` is"),
    ],
)
def test_bad_arguments_get_one_line(model, options, message):
    with pytest.raises(InputError, match=message):
        optimize(model, [torch.ones(2)], **options)
