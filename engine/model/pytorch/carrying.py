"""A graph is the first call. That is every call, unless something besides the known tensors is carried along."""

import pickle
import random
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils import _pytree as pytree

from modelblaster.engine.model.output.runtime.structure import describe
from modelblaster.engine.model.problem import NotExportableError
from modelblaster.engine.model.pytorch.calling import Call, leaves_of
from modelblaster.engine.model.pytorch.subject import State, Subject, one_line, run, state_of, unchanged

_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)


def carried(subject: Subject, call: Call, structure: Mapping[str, str]) -> tuple[str, ...]:
    """The tensors that `forward` replaces by assignment. Raises `NotExportableError` if it keeps anything else.

    The model has had one call, which was taken back. `structure` is from before that.
    """
    model, state = subject.model, state_of(subject.model)
    _refuse(_changes(structure, describe(model)))
    outside, generators = _outside(subject), _generators(model)
    with unchanged(model):
        _, assigned = _going_on(subject, state, _unlike(subject))
        if _generators(model) != generators:
            raise NotExportableError("`forward` draws from Python's or NumPy's random numbers")
        _refuse(_changes(outside, _outside(subject)), "")
        added = _changes(structure, first := describe(model))
        _refuse([path for path in added if structure.get(path, "None") != "None"])
        if not added:
            return assigned
        # What was not there before may be a cache, or a result that is only put aside.
        _going_on(subject, state, _unlike(subject))
        _refuse(_changes(first, describe(model)))
        later, _ = _going_on(subject, state, call)
    fresh, _ = run(model, state, call.map(torch.clone), subject.seed)
    pairs = zip(leaves_of(later).values(), leaves_of(fresh).values(), strict=False)
    _refuse(added * any(isinstance(a, torch.Tensor) and not torch.equal(a, b) for a, b in pairs))
    return assigned


def _refuse(paths: list[str], owner: str = "self.") -> None:
    if paths:
        raise NotExportableError(f"`forward` keeps something for the next call in `{owner}{paths[0]}`")


def _changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    return [path for path in {**before, **after} if before.get(path) != after.get(path)]


def _unlike(subject: Subject) -> Call:
    """Other inputs, even where `get_inputs` always gives the same."""
    return subject.inputs(subject.seed + 1).map(lambda each: each * 0.75 if each.is_floating_point() else each)


def _going_on(subject: Subject, state: State, call: Call) -> tuple[Any, tuple[str, ...]]:
    """The result and the tensors that were replaced. Whatever else the call does to the model stays."""
    copies = {path: each if isinstance(each, nn.Parameter) else each.clone() for path, each in state.items()}
    given, call = dict(copies), call.map(torch.clone)
    contents, _alive = _contents(call), call.tensors  # so that no new tensor gets the id of one
    torch.manual_seed(subject.seed)
    try:
        result = torch.func.functional_call(subject.model, given, call.args, call.kwargs)
    except Exception as error:
        raise NotExportableError(f"a later call fails at {subject.place(error)}: {one_line(error)}") from error
    if _contents(call) != contents:
        raise NotExportableError("`forward` changes a list or a dict that it is given")
    return result, tuple(path for path, each in copies.items() if given[path] is not each)


def _contents(call: Call) -> list[tuple[Any, int]]:
    leaves, _ = pytree.tree_flatten_with_path((call.args, call.kwargs))
    return [(path, id(each)) for path, each in leaves]


def _outside(subject: Subject) -> dict[str, Any]:
    """What shows a change to a global variable or a class attribute."""
    classes = {f"{type(each).__name__}.": vars(type(each)) for each in subject.model.modules()}
    return {
        owner + name: len(value) if isinstance(value, list | dict) else repr(value)
        for owner, table in {"": vars(subject.module), **classes}.items()
        for name, value in table.items()
        if isinstance(value, int | float | list | dict) and not name.startswith("__")
    }


def _generators(model: nn.Module) -> bytes:
    own = [each for module in model.modules() for each in vars(module).values() if isinstance(each, _GENERATORS)]
    return pickle.dumps([random.getstate(), np.random.get_state(), *own])
