"""A model-written program that launches a kernel of its own on tensors from PyTorch's allocator."""

import ctypes
import faulthandler
import sys

import torch

faulthandler.dump_traceback_later(30, exit=True)  # says where, if it hangs
library = ctypes.CDLL(sys.argv[1])
earlier = torch.ones(300, device="cuda")
x = torch.arange(1000, dtype=torch.float32, device="cuda")
y = torch.zeros(1000, device="cuda")
for _ in range(3):
    library.launch(ctypes.c_void_p(x.data_ptr()), ctypes.c_void_p(y.data_ptr()), 1000)
square = torch.ones(256, 256, device="cuda")
print("right" if torch.equal(y, 6 * x) and (square @ square).max() == 256 else "wrong")
