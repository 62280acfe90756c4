"""The folders under test, loaded as a user would load them."""

import hashlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

import torch
from torch import nn

from modelblaster.engine.model.pytorch.calling import Call
from modelblaster.engine.model.pytorch.subject import State, Subject, one_line, state_of
from modelblaster.targets.errors import BuildError

_KEPT = 3


class Candidate:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.weights = ""  # what it was last given
        self.is_warm = False
        self._unobserved = object.__new__(nn.Module)
        self._unobserved.__dict__ = vars(model)

    def __call__(self, call: Call) -> Any:
        self.is_warm = True
        return self.model(*call.args, **call.kwargs)

    @property
    def state(self) -> State:
        """Seen without `ModelNew` noticing, which would have it prepare its weights again."""
        return state_of(self._unobserved)

    def warm(self, call: Call) -> None:
        if not self.is_warm:
            self(call)

    def take(self, name: str, state: State) -> None:
        """Through `load_state_dict`, as far as that reaches."""
        own = self.state
        paths = {id(each): path for path, each in own.items()}  # a tied weight has several
        stored = self.model.state_dict(keep_vars=True)
        self.model.load_state_dict({key: state.get(paths.get(id(each), ""), each) for key, each in stored.items()})
        reached = {paths.get(id(each)) for each in stored.values()}
        for path in (own.keys() & state.keys()) - reached:
            if not torch.equal(own[path], state[path].to(own[path].device)):
                own[path].copy_(state[path])
        self.weights = name

    def insist(self, call: Call) -> None:
        """Builds its kernels. A model that fell back would pass any check."""
        try:
            reason = self.model.why_fallback(*call.args, **call.kwargs)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            raise BuildError(str(error).partition("\n")[0]) from error
        if reason:
            raise BuildError(f"it does not run its kernels: {reason}")


class Candidates:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._loaded: dict[tuple[Path, str], Candidate] = {}  # the most recent last
        self._eager: Candidate | None = None

    def ready(self, folder: Path | None, call: Call) -> Candidate:
        """To be timed, with the model's own weights. Without a folder, the original."""
        if folder is None:
            self._eager = self._eager or Candidate(self._subject.build(self._subject.module.Model))
            return self._eager
        candidate = self.get(folder)
        if candidate.weights != "own":
            candidate.take("own", state_of(self._subject.model))
        candidate.insist(call)
        return candidate

    def get(self, folder: Path) -> Candidate:
        key = folder, _digest(folder)
        self._loaded[key] = self._loaded.pop(key) if key in self._loaded else self.load(folder)
        for old in list(self._loaded)[:-_KEPT]:
            del self._loaded[old]
        return self._loaded[key]

    def load(self, folder: Path) -> Candidate:
        try:
            model = self._subject.build(load_model_new(folder))
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            raise BuildError(f"model_new.py does not load: {one_line(error)}") from error
        if (keys := list(model.state_dict())) != (wanted := list(self._subject.model.state_dict())):
            raise BuildError(
                f"its state_dict is not the original's: {min(set(keys) ^ set(wanted), default='the order')}"
            )
        return Candidate(model)


def load_model_new(folder: Path) -> type[nn.Module]:
    name = f"model_new_{hashlib.sha256(bytes(folder)).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, folder / "model_new.py")
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    kind: type[nn.Module] = module.ModelNew
    return kind


def _digest(folder: Path) -> str:
    """Of all that could change. A large file, which holds weights, goes by its time."""
    digest = hashlib.sha256()
    for file in sorted(each for each in folder.rglob("*") if each.is_file()):
        status = file.stat()
        digest.update(bytes(file) + (file.read_bytes() if status.st_size < 1 << 22 else b"%d" % status.st_mtime_ns))
    return digest.hexdigest()
