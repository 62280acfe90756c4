"""A module that lives in the caller's process, and goes to the worker as a pickle."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from modelblaster.engine.model.problem import Problem

_TEXT = '''\
"""A module that was given to `modelblaster.server.api.optimize`, with its example inputs."""

import sys
from pathlib import Path

import torch


def load():
    sys.path += [each for each in {folders!r} if each not in sys.path]
    return torch.load(Path(__file__).with_name({name!r}), weights_only=False)


# Where the class is still alive, unpickling it would replace its methods.
CLASS = sys.modules[{lender!r}].CLASS if {lender!r} in sys.modules else type(load())
# `forward` may return an instance of any class that it can see.
SEEN = getattr(CLASS.forward, "__globals__", {{}})
globals().update({{name: each for name, each in SEEN.items() if isinstance(each, type) and name not in globals()}})


class Model(CLASS):
    def __init__(self):
        self.__dict__ = vars(load())


def get_inputs():
    return list(torch.load(Path(__file__).with_name({inputs!r}), weights_only=False)[0])


def get_keyword_inputs():
    return torch.load(Path(__file__).with_name({inputs!r}), weights_only=False)[1]
'''
_LENDER = "modelblaster_lender"


def handed_problem(module: Path, inputs: Path) -> Problem:
    """The files, in one folder, hold the module and its `(args, kwargs)`."""
    folders = [str(Path(each).absolute()) for each in sys.path]
    text = _TEXT.format(folders=folders, name=module.name, inputs=inputs.name, lender=_LENDER)
    return Problem(module, text, attachments=(module, inputs))


@contextmanager
def lending(kind: type) -> Iterator[None]:
    """Meanwhile the text of such a problem takes this class, and reads no pickle."""
    vars(sys.modules.setdefault(_LENDER, ModuleType(_LENDER)))["CLASS"] = kind
    try:
        yield
    finally:
        del sys.modules[_LENDER]
