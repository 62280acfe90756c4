"""What a reply's code may not hold: whatever could make a kernel wrong, or harmful, in a way that no trial shows."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from modelblaster.engine.hints.check import check_kernel
from modelblaster.engine.hints.registry import rules
from modelblaster.engine.ir.effects import has_opaque, root_of
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Name
from modelblaster.engine.ir.statements import Assign, Declare
from modelblaster.engine.ir.unit import Function, Kernel
from modelblaster.engine.ir.walk import find, names_in
from modelblaster.engine.llm import calls
from modelblaster.engine.llm.draft import Piece, directives_in, is_balanced, words_of
from modelblaster.engine.llm.errors import ForbiddenError
from modelblaster.engine.llm.view import ANNOTATION, View, is_constant
from modelblaster.engine.precision import Precision
from modelblaster.engine.rewrite.technique import Context
from modelblaster.engine.syntax.items import Shape
from modelblaster.engine.syntax.keywords import RESTRICT, words
from modelblaster.engine.workload.case import Origin, Subject
from modelblaster.engine.workload.flags import defines_of
from modelblaster.targets.language import Language

# Spellings that a compiler reads as other tokens than we do: trigraphs, digraphs, and lines joined inside a token.
_DISGUISES = re.compile(
    r"\?\?[=/'()!<>-]|%:|<%|%>|<:(?!:)|(?<!:):>|\\[ \t]+\n|[^\s;,)}]\\\n\S|//[^\n]*\\\n|\\[uU]\w{4}"
)
_PRAGMA = re.compile(
    r"(no)?unroll\b.*|nv_diag_suppress \d+|clang loop (?!.*assume_safety).*|GCC unroll .*"
    r"|OPENCL EXTENSION cl_(khr|intel)_\w+ : enable"
)
_APPROXIMATE = re.compile(
    r"(native|half)_(cos|divide|exp(2|10)?|log(2|10)?|powr|recip|r?sqrt|sin|tan)|fast_(length|distance|normalize)|mad"
    r"|__(exp|exp10|log|log2|log10|sin|cos|sincos|tan|tanh|pow|fdivide)f|fdividef|tf32|__float_to_tf32"
)
_NEVER = {
    r"(__)?asm(__)?": "write it without inline assembly",
    r"(__u?)?m(ul|ad)24": "it is wrong for operands beyond 24 bits on some devices; multiply plainly",
    r"volatile|__threadfence\w*|__activemask|__nanosleep": "threads must meet at barriers, and never wait on memory",
    r"clock(64)?|malloc|calloc|realloc|free|alloca|new|delete|assert|__trap|__brkpt|abort|exit|f?printf|<<<"
    r"|enqueue_kernel": "a kernel only computes on its arguments",
    r"__assume|__builtin_(assume\w*|unreachable|trap|alloca\w*)": "it is a promise that no check can test",
    r"operator|constructor|destructor|cleanup|section|alias|ifunc|weak|target|optimize|thread_local|_Thread_local"
    r"|__thread|__managed__": "it could affect other code",
    r"__(LINE|FILE|COUNTER|DATE|TIME|TIMESTAMP)__": "results must not depend on where or when it is compiled",
}
_AS_NAMES = words("section alias target optimize weak cleanup free new delete exit clock")  # fair names for variables


def check_text(text: str, trusted: str) -> None:
    """Of the text that will enter the file, before anything reads or compiles it. `trusted` was there already."""
    if found := _DISGUISES.search(text):
        raise ForbiddenError(f"write `{' '.join(found[0].split())[-12:]}` plainly: no trigraph, digraph or joined word")
    if found := ANNOTATION.search(text):
        raise ForbiddenError(f"a comment holds `{found[0]}`: only the user writes annotations")
    defined = {each[2].text for each in directives_in(text) if each[2:] and each[1].text == "define"}
    known = [[token.text for token in each] for each in directives_in(trusted)]
    for directive in ([token.text for token in each] for each in directives_in(text)):
        name, rest = "".join(directive[1:2]), directive[2:]
        if name == "define" and not is_balanced(rest):
            raise ForbiddenError(f"the brackets of the macro `{rest[0]}` do not match")
        is_fine = name == "define" or (name == "undef" and defined.issuperset(rest))
        is_fine |= name == "pragma" and (directive in known or bool(_PRAGMA.fullmatch(" ".join(rest))))
        if name.startswith(("if", "el", "endif")):
            raise ForbiddenError("it has a preprocessor conditional, whose other branch could not be checked")
        if not is_fine:
            raise ForbiddenError(f"`#{' '.join(directive[1:])[:60]}` is not allowed; #define and #pragma unroll are")
    for before, after in pairwise(words_of(text)):
        if before == "_Pragma" and after != "(":
            raise ForbiddenError("`_Pragma` must be written out with its string")
    for pragma in re.findall(r'\b_Pragma\b\s*(?:\(\s*"([^"\\]*)"\s*\))?', text):
        if not _PRAGMA.fullmatch(pragma):
            raise ForbiddenError("`_Pragma` may only ask for unrolling, with its string written out")


def check_helper(piece: Piece) -> None:
    """State that outlives a call would differ between threads of the user's program, which no trial has."""
    if piece.item and piece.item.shape is Shape.DECLARATION and not is_constant(piece.item, piece.words):
        raise ForbiddenError(f"`{piece.names[-1]}` is a global variable; only constants may stand outside functions")


def check_meaning(context: Context, candidate: View, trusted: Sequence[View]) -> None:
    """Of the code as the compiler sees it, so that no macro hides anything. The first of `trusted` is the user's."""
    original = trusted[0]
    known = frozenset[str]().union(*(each.words for each in trusted))
    new = candidate.words - known
    _check_words(candidate, new, context.precision)
    _check_storage(candidate, trusted)
    for name in sorted(set(_never_set(candidate)) - set(_never_set(original))):
        raise ForbiddenError(f"`{name}` is added to but never given a first value")
    _check_unshown(candidate, trusted)
    calls.check_calls(candidate, trusted)
    _check_generality(candidate, original)
    _check_aliasing(candidate, original)
    _check_bugs(context, candidate.subject)


def _check_words(candidate: View, new: Collection[str], precision: Precision) -> None:
    called = {word for each in candidate.expanded for word, after in pairwise(each) if after == "("}
    pragmas = {word for word in new if _PRAGMA.fullmatch(word.strip('"'))}
    for word in sorted(new):
        if word.endswith('"') and word != '"C"' and word not in pragmas:
            raise ForbiddenError(f"it holds the string {word[:40]}; a kernel needs none, nor any inline assembly")
        if precision is Precision.STRICT and _APPROXIMATE.fullmatch(word):
            raise ForbiddenError(f"`{word}` is approximate, and precision is strict; use the exact function or `fma`")
        for pattern, why in _NEVER.items():
            if re.fullmatch(pattern, word) and (
                word not in _AS_NAMES or word in called or _is_keyword(candidate, word)
            ):
                raise ForbiddenError(f"`{word}` is not allowed: {why}")


def _is_keyword(candidate: View, word: str) -> bool:
    """As in `new float[n]` and `__attribute__((weak))`."""
    code = " ".join(" ".join(each) for each in candidate.expanded)
    return bool(re.search(rf"\b{word} (\[ \] )?[A-Za-z_]|__attribute__ \( \( [^;{{]*?\b{word} \) \)", code))


def _check_storage(candidate: View, trusted: Sequence[View]) -> None:
    if _lasting(candidate) - set[str]().union(*map(_lasting, trusted)):
        raise ForbiddenError(
            "it declares something `static` or `extern` inside a function: keep no state between calls"
        )
    if candidate.subject.unit.language is Language.RVV:
        for name in sorted(_of_variable_length(candidate) - _of_variable_length(trusted[0])):
            raise ForbiddenError(f"`{name}` has a variable length, so a large size would overflow the stack")


def _functions(view: View) -> list[Kernel | Function]:
    kernel, helpers = view.subject.kernel, view.subject.unit.functions.values()
    return [kernel, *(each for each in helpers if each.name in view.words)]


def _never_set(view: View) -> Iterator[str]:
    """A sum that starts undefined may well start from 0 under this compiler, and from anything under the next."""
    for body in (each.body for each in _functions(view) if not has_opaque(each.body)):
        unset = {each.name.id for each in find(body, Declare) if each.value is None}
        roots = [(each.op, root) for each in find(body, Assign) if (root := root_of(each.target))]
        unset -= {root.id for op, root in roots if not op}
        own = {id(each.name) for each in find(body, Declare)}
        updates = {id(root) for _, root in roots}
        for name in (each for each in find(body, Name) if id(each) not in own):
            if name.id in unset and id(name) in updates and (name.type.value.is_float or name.type.value.is_integer):
                yield name.id
            unset.discard(name.id)  # any other use may be what sets it


def _of_variable_length(view: View) -> set[str]:
    arrays = (each for function in _functions(view) for each in find(function.body, Declare))
    return {each.name.id for each in arrays if None in map(try_evaluate, each.shape)}


def _check_unshown(candidate: View, trusted: Sequence[View]) -> None:
    """The file's other functions and variables were not shown, and may do anything."""
    unit = trusted[0].subject.unit
    before = " ".join(" ".join(unit.with_headers).split())
    shown = {each for view in trusted for each in view.definitions}
    for each in (each for each in candidate.definitions if not each.is_constant and each not in shown):
        if " ".join(each.text.split()) in before:
            raise ForbiddenError(
                f"it uses the file's `{each.names[0]}`, which is not for this kernel; take another name"
            )


def _lasting(view: View) -> set[str]:
    bodies = (" ".join(each[each.index("{") :]) for each in view.expanded if "{" in each and "(" in each)
    found = (match for body in bodies for match in re.findall(r"\b(?:static|extern) [^;=]*", body))
    return {each for each in found if not re.search(r"\b(__shared__|constexpr)\b|^static const (?!.*\*)", each)}


def _check_generality(candidate: View, original: View) -> None:
    """Trials vary most sizes, but not those that a loaded file or a compiler flag fixes."""
    before, after = (set(each.expanded[-1][each.expanded[-1].index("{") :]) for each in (original, candidate))
    launches = (case.launch for case in candidate.subject.cases if case.launch_origin is not Origin.GUESS)
    after |= names_in(size for launch in launches for size in launch.size)  # an exact launch needs no guard
    for param in (each.id for each in original.subject.kernel.params if not each.type.depth):
        if param in before and param not in after:
            raise ForbiddenError(f"it never reads `{param}`, but must be right for every value of it")
    for macro in defines_of(original.subject.build_flags):
        if _names(original, macro) and not _names(candidate, macro):
            raise ForbiddenError(f"it does not use `{macro}`, which the build sets and may set otherwise")


def _names(view: View, macro: str) -> bool:
    return macro in words_of(view.text)


def _check_aliasing(candidate: View, original: View) -> None:
    """A false promise of no overlap is undefined, so it may pass every trial and fail under another compiler."""
    subject = original.subject
    written = {each.id for each in subject.kernel.params if not each.type.const}
    groups = [group for case in subject.cases for group in case.aliases if written.intersection(group)]
    promises = (
        sum(word in RESTRICT or word in ("__ldg", "__ldca") for each in view.expanded for word in each)
        for view in (original, candidate)
    )
    if groups and next(promises) < next(promises):
        first, second, *_ = groups[0]
        raise ForbiddenError(f"a launch passes one buffer as both `{first}` and `{second}`: no `restrict` or `__ldg`")


def _check_bugs(context: Context, candidate: Subject) -> None:
    """A barrier that some threads skip often works on a CPU."""
    bugs = [rule for rule in rules() if rule.is_bug and context.subject.unit.language is not Language.RVV]
    had, has = (
        check_kernel(each.unit, each.kernel, context.device.kind, bugs) for each in (context.subject, candidate)
    )
    if new := [hint for hint in has if hint.rule not in {each.rule for each in had}]:
        raise ForbiddenError(new[0].message)
