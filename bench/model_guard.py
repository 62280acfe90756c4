"""What `ModelNew` spends before its first step, beside what eager PyTorch spends on the same small layers.

python -m bench.model_guard
"""

import asyncio
import tempfile
import time
import timeit
import warnings
from pathlib import Path

import torch

from modelblaster.targets.discovery import choose_device
from modelblaster.targets.language import Language
from tests.model.folders import written

MODEL = """
class Model(nn.Sequential):
    def __init__(self): super().__init__(*(each for _ in range({layers}) for each in (nn.Linear(8, 8), nn.ReLU())))
def get_inputs(): return [torch.randn(2, 8)]
"""


def microseconds(call, *arguments):
    return min(timeit.repeat(lambda: call(*arguments), timer=time.thread_time, number=200, repeat=15)) / 200 * 1e6


def main():
    warnings.simplefilter("ignore")
    device = asyncio.run(choose_device(Language.OPENCL, "opencl:cpu"))
    print("modules  checks (us)  eager (us)")
    for layers in (1, 5, 50):
        with tempfile.TemporaryDirectory() as scratch:
            folder = written(Path(scratch), MODEL.format(layers=layers), device)
        (original, new), (x,) = folder.pair(), folder.inputs()
        with torch.no_grad():
            assert new.why_fallback(x) is None
            print(f"{2 * layers:7}  {microseconds(new.why_fallback, x):11.1f}  {microseconds(original, x):10.1f}")


if __name__ == "__main__":
    main()
