"""The preprocessor: conditionals, definitions and pragmas."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from types import MappingProxyType

from modelblaster.engine.errors import InputError
from modelblaster.engine.ir.evaluate import try_evaluate
from modelblaster.engine.ir.expressions import Span
from modelblaster.engine.ir.unit import Launcher
from modelblaster.engine.limits import MAX_NESTING
from modelblaster.engine.syntax.code import Code, Directive, Header, Skipped
from modelblaster.engine.syntax.conditions import read_condition, settings_for
from modelblaster.engine.syntax.headers import Headers
from modelblaster.engine.syntax.inclusions import Inclusions
from modelblaster.engine.syntax.keywords import KERNEL
from modelblaster.engine.syntax.macros import Expander, Macro, Piece
from modelblaster.engine.syntax.quoted import unquoted
from modelblaster.engine.syntax.runs import Run, cut, cut_header
from modelblaster.engine.syntax.tokens import CLOSERS, OPENERS, Token, is_word, join, tokenize
from modelblaster.engine.syntax.tree import parse_text, part
from modelblaster.targets.cuda import torch
from modelblaster.targets.language import Language

# With those that the build's `-march` implies, or the branch that is read would not be the one that is compiled.
_RISCV_EXTENSIONS = "v v_intrinsic zfh zfhmin zvfh zvfhmin zve32x zve32f zve64x zve64f zve64d zvl32b zvl64b zvl128b"
_PREDEFINED = {
    Language.CUDA: {
        **{"__CUDACC__": "1", "__NVCC__": "1", "__linux__": "1", "__CUDA_ARCH__": "900", "__cplusplus": "201703L"},
        # The oldest toolkit that we build with.
        **{
            "__CUDACC_VER_MAJOR__": "12",
            "__CUDACC_VER_MINOR__": "8",
            "CUDART_VERSION": "12080",
            "CUDA_VERSION": "12080",
        },
    },
    Language.OPENCL: {
        **{"__OPENCL_VERSION__": "120", "__OPENCL_C_VERSION__": "120", "cl_khr_fp64": "1"},
        "__opencl_c_subgroups": "1",  # so that subgroup calls are read as such, not as their stand-ins
    },
    Language.RVV: {
        **{"__riscv": "1", "__riscv_xlen": "64", "__riscv_flen": "64", "__riscv_vector": "1", "__clang__": "1"},
        **{f"__riscv_{name}": "1000000" for name in _RISCV_EXTENSIONS.split()},
        **dict.fromkeys(("__linux__", "__gnu_linux__", "__unix__", "__LP64__", "__riscv_float_abi_double"), "1"),
        **{"__riscv_v_min_vlen": "128", "__riscv_v_elen": "64", "__riscv_v_elen_fp": "64", "__GNUC__": "4"},
    },
}
_BUILD_LINE = re.compile(r"[/*\s]*+@build\b(.*)")
_DEFINE_FLAG = re.compile(r"(?<!\S)-D\s*(\w+)(?:=(\S*))?")
_INCLUDE_FLAG = re.compile(r"(?<!\S)-I\s*(\S+)")
_FORCED_FLAG = re.compile(r"(?<!\S)-include[=\s]\s*(\S+)")
_MAX_INCLUDE_DEPTH = 16
_MOST_SETTINGS = 64
_BRACKETS = CLOSERS.union(OPENERS)


@dataclass
class _Branch:
    active: bool
    settled: bool  # no later branch of this conditional can be taken
    tests: list[tuple[str, list[Token]]]  # of each branch so far


def preprocess(
    text: str,
    language: Language,
    path: Path | None,
    defines: Mapping[str, str],
    flags: Sequence[str],
    launchers: Sequence[Launcher] = (),
    opened: Mapping[Path, str] = MappingProxyType({}),
) -> Code:
    """Of `flags`, which have passed the allow-list, only the headers and their folders are used."""
    code = Code(unquoted(text) if language is Language.OPENCL else text, language)
    own = cut(code.text)
    code.comments += own.comments
    comments = (each.removesuffix("*/") for span in own.comments if "@build" in (each := code.text[slice(*span)]))
    stated = " ".join(found[1] for each in comments for line in each.split("\n") if (found := _BUILD_LINE.match(line)))
    built = {flag[1]: "1" if flag[2] is None else flag[2].strip("\"'") for flag in _DEFINE_FLAG.finditer(stated)}
    lead = next((each for each in launchers if each.leads), None)
    folders = [flag[2:] for flag in (*flags, *(lead.flags if lead else ())) if flag.startswith("-I")]
    opened = {**{each.path: each.text for each in launchers}, **opened}
    reader = _Preprocessor(code, Headers(path, _INCLUDE_FLAG.findall(stated), folders, opened) if path else None)
    is_cpp = language is Language.RVV and path is not None and path.suffix.lower() in (".cc", ".cpp", ".cxx", ".hpp")
    for name, value in {
        **_PREDEFINED[language],
        **({"__cplusplus": "201703L"} if is_cpp else {}),
        **built,
        **defines,
    }.items():
        reader.expander.macros[name] = Macro(name, None, tuple(token.text for token in tokenize(str(value))))
    forced = [
        *(flag.partition("=")[2] for flag in flags if flag.startswith("-include=")),
        *_FORCED_FLAG.findall(stated),
    ]
    for name in [*forced, *([str(lead.path)] if lead else [])]:
        reader.force(name)
    reader.read(own.runs, 0)
    code.comments.sort()
    code.macros = reader.expander.macros
    code.directives.sort(key=lambda directive: directive.span)
    return code


@cache
def _torch_macros() -> dict[str, Macro]:
    return {run.macro.name: run.macro for run in cut(torch.MACROS).runs if run.macro}


class _Preprocessor:
    def __init__(self, code: Code, headers: Headers | None) -> None:
        self.code = code
        self.headers = headers
        self.including: list[tuple[Path, Span]] = []
        self.open_brackets = 0
        self._linkages = 0  # open blocks of `extern "C"`
        self.expander = Expander()
        self.branches: list[_Branch] = []
        self._inclusions = Inclusions()
        self._is_forcing = False
        self._cut: int | None = None  # where the header that is being read goes on to the file itself

    @property
    def active(self) -> bool:
        return not self.branches or self.branches[-1].active

    @property
    def _is_skipping(self) -> bool:
        """Whether the innermost conditional is what makes the code inactive."""
        return not self.active and all(each.active for each in self.branches[:-1])

    def read(self, runs: Sequence[Run], start: int) -> None:
        """Their text is at `start` in the code's."""
        for run in runs:
            if self._cut is not None:
                return
            if run.directive is not None:
                self._directive(run, start)
            elif self.active:
                before, self.expander.is_in_header = len(self.code.words), bool(self.including)
                self.code.extend(self._without_pragmas(self.expander.expand(run.tokens_from(start))))
                self._count_brackets(before)
            else:
                self.code.inactive_words.update(token.text for token in run.tokens)
                self.code.skipped[-1].tokens.extend(run.tokens_from(start))

    def _count_brackets(self, first: int) -> None:
        """What `extern "C" {` holds is still at the top level, and may include headers."""
        words = self.code.words
        for at in (at for at in range(first, len(words)) if words[at] in _BRACKETS):
            if not self.open_brackets and words[at - 2 : at + 1] == ["extern", '"C"', "{"]:
                self._linkages += 1
            elif not self.open_brackets and words[at] == "}" and self._linkages:
                self._linkages -= 1
            else:
                self.open_brackets += 1 if words[at] in OPENERS else -1

    def _without_pragmas(self, pieces: list[Piece]) -> Iterator[Piece]:
        left = 0  # tokens of a `_Pragma("...")` still to come
        for piece in pieces:
            if not isinstance(piece, Token) or not (left or piece.text == "_Pragma"):
                yield piece
                continue
            left = left - 1 if left else 3
            if left == 1:
                self._pragma(piece.text.strip('"'))

    def _pragma(self, text: str) -> None:
        self.code.pragmas.setdefault(len(self.code.tokens), []).append(text)

    def _directive(self, run: Run, start: int) -> None:
        name, words, rest = run.directive or "", run.words, run.tokens[2:]
        span = Span(start + run.tokens[0].start, start + run.tokens[-1].end)
        self.code.directives.append(Directive(name, words, span, self.active))
        if name in ("if", "ifdef", "ifndef", "elif", "elifdef", "elifndef", "else", "endif"):
            if name.startswith("e") and self._is_skipping:
                self._note_dormant(self.code.skipped[-1])
            self._conditional(name, rest)
            if name != "endif" and self._is_skipping:
                self.code.skipped.append(Skipped(len(self.code.tokens), [], []))
        elif not self.active or not rest:
            return
        elif run.macro:
            self.expander.macros[run.macro.name] = run.macro
        elif name == "undef":
            self.expander.macros.pop(words[0], None)
        elif name == "pragma" and words != ("once",):
            text = self.code.text[start + rest[0].start : span.end]
            self._pragma(join(words) if "\n" in text else text)
        elif name == "include" and self.open_brackets <= 0 and len(self.including) < _MAX_INCLUDE_DEPTH:
            is_read = self._include("".join(words)[1:-1], span)
            if not is_read and torch.LIBRARY.match("".join(words)):
                self.expander.macros = _torch_macros() | self.expander.macros

    def force(self, name: str) -> None:
        """Reads a header before the file. The compiler knows it by a name of ours, as it sees none of the user's."""
        known = f"forced{len(self.code.forced)}/{Path(name).name}"
        self._is_forcing = True
        if self._include(name, Span(0, 0), known):
            self.code.forced.append(known)
        self._is_forcing, self.open_brackets = False, 0

    def _include(self, name: str, directive: Span, known: str | None = None) -> bool:
        code, written = self.code, directive
        includer, directive = self.including[-1] if self.including else (None, directive)
        if self.headers and self._is_forcing and includer and self.headers.find(name, includer) == self.headers.own:
            code.is_reached, self._cut = True, written.start
            return False
        if not self.headers or not (found := self.headers.read(name, includer)):
            return False
        path, text = found
        (span, runs), place = self._contents(path, text), len(code.headers)
        code.headers.append(Header(known or name, span, directive, path))
        outer, self.branches, linkages = self.branches, [], self._linkages
        self.including.append((path, directive))
        self.read(runs, span.start)
        self.including.pop()
        if self._cut is not None:
            tail = "\n}" * (self._linkages - linkages) + "\n#endif" * len(self.branches) + "\n"
            self._linkages = linkages
            code.headers[place] = code.headers[place]._replace(span=Span(span.start, self._cut), tail=tail)
            self._cut = written.end if self.including else None
        self.branches = outer
        return True

    def _contents(self, path: Path, text: str) -> tuple[Span, Sequence[Run]]:
        """`text` is empty for a header that has been read."""
        code, start = self.code, len(self.code.text) + 1
        if not text:
            is_open = any(path == each for each, _ in self.including)
            return (not is_open and self._inclusions.again(path, self.expander.macros)) or (Span(start, start), ())
        text = unquoted(text) if code.language is Language.OPENCL else text
        code.text += f"\n{text}"
        runs, comments = cut_header(text)
        code.comments += (Span(start + each.start, start + each.end) for each in comments)
        found = Span(start, start + len(text)), runs
        self._inclusions.note(path, *found)
        return found

    def _conditional(self, name: str, rest: list[Token]) -> None:
        if name in ("if", "ifdef", "ifndef"):
            if len(self.branches) >= MAX_NESTING:
                raise InputError(f"#if is nested more than the limit of {MAX_NESTING} deep")
            taken = self.active and self._holds(name, rest)
            self.branches.append(_Branch(taken, taken or not self.active, [(name, rest)]))
        elif name in ("elif", "elifdef", "elifndef", "else") and self.branches:
            branch = self.branches[-1]
            branch.tests.append(("else" if name == "else" else name[2:], rest))
            branch.active = not branch.settled and (name == "else" or self._holds(name[2:], rest))
            branch.settled |= branch.active
        elif name == "endif" and self.branches:
            self.branches.pop()

    def _note_dormant(self, skipped: Skipped) -> None:
        """Tries values for the macros that nothing has defined, to find some with which a branch would be taken."""
        if self.including or KERNEL[self.code.language].isdisjoint(each.text for each in skipped.tokens):
            return
        macros, (*before, own) = self.expander.macros, self.branches[-1].tests
        words = [token.text for _, tokens in (own, *before) for token in tokens]
        for setting in islice(settings_for(words, macros), _MOST_SETTINGS):
            hidden = {name: macros[name] for name in setting if name in macros}
            macros |= {name: Macro(name, None, (value,)) for name, value in setting.items()}
            is_taken = not any(self._holds(*each) for each in before) and (own[0] == "else" or self._holds(*own))
            for name in setting:
                del macros[name]
            macros |= hidden
            if is_taken:
                skipped.flags.extend(f"-D{name}={value}" for name, value in setting.items())
                return

    def _holds(self, test: str, tokens: list[Token]) -> bool:
        macros = self.expander.macros
        if test != "if":
            return bool(tokens) and (tokens[0].text in macros) == (test == "ifdef")
        asked: list[Token] = []
        for token in tokens:
            if is_word(token.text) and "defined" in [each.text for each in asked[-2:]]:
                token = token._replace(text=str(int(token.text in macros)))
            asked.append(token)
        expanded = self.expander.expand([token for token in asked if token.text != "defined"])
        words = [piece.text for piece in expanded if isinstance(piece, Token)]
        numbers = " ".join(str(int(word == "true")) if is_word(word) else word for word in words)
        root = parse_text(f"int _ = {numbers};")
        if root.has_error or len(root.named_children) != 1:
            return False
        return bool(try_evaluate(read_condition(part(part(root.children[0], "declarator"), "value"), 0)))
