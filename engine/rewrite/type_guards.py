"""A variant with vectors is right for one width of element, where the original followed its `real` or `floatX`."""

from dataclasses import replace

from modelblaster.engine.ir.expression_printer import ExpressionPrinter
from modelblaster.engine.ir.expressions import Expr
from modelblaster.engine.ir.printer import dialect_of
from modelblaster.engine.ir.types import Type
from modelblaster.engine.ir.walk import find
from modelblaster.engine.rewrite.splice import squeezed
from modelblaster.engine.rewrite.technique import Rewrite
from modelblaster.engine.syntax.builtin_types import builtin_types
from modelblaster.engine.syntax.tokens import WORD
from modelblaster.engine.workload.case import Subject
from modelblaster.targets.language import Language

_GUARDS = {
    Language.CUDA: 'static_assert(sizeof({name}) == {size}, "{why}");',
    Language.OPENCL: "// {why}.\ntypedef char {name}_has_{size}_bytes[sizeof({name}) == {size} ? 1 : -1];",
}


def with_type_guards(subject: Subject, rewrite: Rewrite) -> Rewrite:
    """Another definition of the type then stops the build, and does not give wrong numbers."""
    language = subject.unit.language
    named = _named_types(subject) if language in _GUARDS else {}
    if not named or not _adds_vectors(subject, rewrite):
        return rewrite
    guards, assumptions = [], []
    for name, of in named.items():
        meant = ExpressionPrinter(dialect_of(language)).type(Type(of.scalar, of.lanes))
        why = f"Vector code in this file takes {name} to be {meant}"
        guards.append(_GUARDS[language].format(name=name, size=of.stored_bytes, why=why))
        assumptions.append(f"`{name}` is {meant}, as it is built now")
    guards = [each for each in guards if squeezed(each) not in squeezed(subject.unit.text)]
    return replace(rewrite, preamble=(*guards, *rewrite.preamble), assumptions=(*rewrite.assumptions, *assumptions))


def _named_types(subject: Subject) -> dict[str, Type]:
    """Those of its buffers that go by a name of the author's. A template is verified in each of its uses."""
    kernel = subject.kernel
    given = {*builtin_types(subject.unit.language), *kernel.template_params}
    types = {each.type.spelling or "": each.type for each in kernel.params if each.type.depth and each.type.bytes}
    return {name: of for name, of in types.items() if name.isidentifier() and name not in given}


def _adds_vectors(subject: Subject, rewrite: Rewrite) -> bool:
    def vectors(text: str) -> set[Type]:
        return {types[word] for word in WORD.findall(text) if word in types and types[word].lanes > 1}

    types, kernel = builtin_types(subject.unit.language), subject.kernel
    before = {each.type.value for each in find(kernel.body, Expr)} | vectors(subject.unit.text[slice(*kernel.span)])
    after = {each.type.value for each in find(rewrite.body or (), Expr) if each.type.lanes > 1}
    return bool((after | vectors(" ".join([*rewrite.preamble, *(each.text for each in rewrite.patches)]))) - before)
