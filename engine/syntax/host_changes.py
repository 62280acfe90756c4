"""Which variables a stretch of host code may change, judged by its tokens so that no C++ is too much for it."""

from bisect import bisect_left, bisect_right

from modelblaster.engine.syntax.dispatch import dispatches_in
from modelblaster.engine.syntax.keywords import words as word_set
from modelblaster.engine.syntax.scope import File
from modelblaster.engine.syntax.tokens import CLOSERS, OPENERS, closing_bracket, is_word

_CHANGING = word_set("= += -= *= /= %= &= |= ^= <<= >>= ++ --")
_BY_VALUE = word_set(
    """if while for switch return sizeof printf fprintf sprintf snprintf malloc calloc free memset memcpy assert
    min max ceil floor ceilf sqrt sqrtf log2 pow abs dim3 int unsigned float double size_t long srand exit"""
)
_C_LIBRARIES = ("cuda", "cublas", "curand", "cudnn", "MPI_")
_NOT_TYPES = word_set("return else case delete new goto throw do")


class Changes:
    def __init__(self, file: File, first: int, last: int) -> None:
        self.file = file
        self.words = file.code.words
        self.has_jumps = "goto" in self.words[first:last]
        self.referenced: set[str] = set()  # variables that may change without being named
        # Where lambdas start that run once, and at once.
        self.at_once = {each.body.start for each in dispatches_in(self.words, first, last)}
        self._places: list[int] = []
        self._scan(first, last)

    def _scan(self, first: int, last: int) -> None:
        words = self.words
        opened: list[int] = []
        closure_end = 0
        for at in range(first, last):
            word = words[at]
            if word in OPENERS:
                opened.append(at)
                if words[at : at + 2] == ["[", "&"] and at not in self.at_once:
                    brace = next((each for each in range(at, last) if words[each] == "{"), at)
                    closure_end = max(closure_end, closing_bracket(words, brace) or 0)
            elif word in CLOSERS and opened:
                opened.pop()
            elif is_word(word) and words[at - 1] not in (".", "->", "::") and self._changes(at, opened):
                self._places.append(at)
                is_bound = words[at - 1] == "=" and words[at - 3] in ("&", "&&")
                is_pointed_to = words[at - 1] == "&" and words[at - 2] == "="
                if at < closure_end or is_bound or is_pointed_to:
                    self.referenced.add(word)

    def _changes(self, at: int, opened: list[int]) -> bool:
        words = self.words
        end = at
        while words[end + 1] == "." and end + 3 < len(words):
            end += 2
        before, after = words[at - 1], words[end + 1]
        is_unary = not (is_word(words[at - 2]) or words[at - 2][-1:] in "]0123456789") or words[at - 2] == "return"
        if before == "*" and is_unary and after not in ("++", "--"):
            return False
        if after in _CHANGING or (before in ("++", "--") and after != "["):
            return True
        if before == "&":
            return is_unary and after not in ("[", "->")
        if before == ">>":
            return "cin" in words[max(at - 16, 0) : at] or after in (";", ">>")
        if before == "=" and words[at - 3] in ("&", "&&"):
            return after in (";", ",")
        if after == "(" and end > at:
            return words[end] not in ("size", "data", "get", "numel", "length")
        return before in ("(", ",") and after in (")", ",") and bool(opened) and self._takes_references(opened[-1])

    def _takes_references(self, opening: int) -> bool:
        words = self.words
        callee = words[opening - 1]
        if words[opening] != "(" or not (is_word(callee) or callee == ">") or words[opening - 2] in ("dim3", ">>"):
            return False
        if callee in _BY_VALUE or callee.startswith(_C_LIBRARIES) or self._is_container(opening):
            return False
        callee = self._template_name(opening - 1) if callee == ">" else callee
        if callee not in self.file.functions:
            return True
        lists = [words[item.params : closing_bracket(words, item.params or 0)] for item in self.file.functions[callee]]
        return any("&" in params or "&&" in params for params in lists)

    def _template_name(self, closing: int) -> str:
        """That of `f<T, 4>`, unless an argument may make a parameter a reference."""
        for at in range(closing - 1, max(closing - 16, 0), -1):
            if self.words[at] == "<":
                return self.words[at - 1]
            if not (self.words[at].isalnum() or is_word(self.words[at]) or self.words[at] in (",", "::")):
                break
        return ""

    def _is_container(self, opening: int) -> bool:
        """`static_cast<int>(n)`, `std::vector<float> v(n)`, and `, b(n)` after it."""
        start = opening
        while start > opening - 64 and self.words[start - 1] not in (";", "{", "}"):
            start -= 1
        lead = self.words[start:opening]
        return lead[:1] == ["dim3"] or "vector" in lead[:4] or (lead[-1] == ">" and "static_cast" in lead[-6:])

    def between(self, first: int, last: int) -> dict[str, set[str]]:
        """Each variable that may change, with the others that it may be set to. Swapping two counts as neither."""
        words = self.words
        changed: dict[str, set[str]] = {name: set() for name in self.referenced}
        for at in self._places[bisect_left(self._places, first) : bisect_right(self._places, last)]:
            sources = changed.setdefault(words[at], set())
            if words[at + 1] == "=" and at + 2 < len(words):
                sources.add(words[at + 2])
        return {name: sources - changed.keys() for name, sources in changed.items()}

    def is_changed_after(self, name: str, at: int) -> bool:
        return any(self.words[place] == name for place in self._places[bisect_right(self._places, at) :])

    def declared(self, first: int, last: int) -> set[str]:
        words = self.words
        return {
            words[at]
            for at in range(first + 1, last + 1)
            if is_word(words[at])
            and words[at + 1] in ("=", ",", ";", ":", ")", "(", "[", "{")
            and ((is_word(words[at - 1]) and words[at - 1] not in _NOT_TYPES) or words[at - 1] in ("&", ">"))
        }
