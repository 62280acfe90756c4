"""Follows host statements. A long loop is skimmed: its body runs once, as in its middle iteration."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from enum import Enum, auto
from functools import partial

from tree_sitter import Node as Syntax

from modelblaster.engine.host.arithmetic import binary, number
from modelblaster.engine.host.expressions import Expressions, allocation
from modelblaster.engine.host.values import Cell, Number, Pointer, Routine, Value, is_known
from modelblaster.engine.ir.types import UNKNOWN, Type
from modelblaster.engine.syntax.tokens import split_at_commas
from modelblaster.engine.syntax.tree import MisreadError, part
from modelblaster.engine.syntax.typenames import Declarator, read_declaration

_FEW_TRIPS = 3  # as many as a launch has dimensions: such a loop is run in full
_SHORT = 96  # tokens
_MAX_TRIPS = 40  # of one that does not count, such as a search for the next power of two
_ENDINGS = frozenset({"exit", "abort", "_exit"})


class Jump(Enum):
    CONTINUE = auto()
    BREAK = auto()
    RETURN = auto()


class Statements(Expressions):
    def run(self, node: Syntax | None) -> Jump | None:
        """A statement that cannot be read is passed over."""
        if node is None:
            return None
        self.state.step()
        try:
            if runner := _RUNNERS.get(node.type):
                return runner(self, node)
            self.value(node)
        except MisreadError:
            pass
        return None

    @contextmanager
    def _nested(self) -> Iterator[None]:
        outer = self.frame.cells
        self.frame.cells = outer.new_child()
        try:
            yield
        finally:
            self.frame.cells = outer

    def _sequence(self, nodes: Sequence[Syntax]) -> Jump | None:
        return next(filter(None, map(self.run, nodes)), None)

    def _block(self, node: Syntax) -> Jump | None:
        with self._nested():
            return self._sequence(node.named_children)

    def _expression(self, node: Syntax) -> Jump | None:
        self._sequence(node.named_children)
        return Jump.RETURN if self.tree.word(node) in _ENDINGS else None

    def _return(self, node: Syntax) -> Jump:
        value = self._last(node)
        if isinstance(value, Routine):
            self.hand_out(value)
        if not is_known(self.frame.returned) or is_known(value):
            self.frame.returned = value
        return Jump.RETURN

    def _may_launch(self, node: Syntax) -> bool:
        first, last = self.tree.range(node)
        return not self.state.program.launching.isdisjoint(self.words[first : last + 1])

    def _if(self, node: Syntax) -> Jump | None:
        branches = [part(node, "consequence"), node.child_by_field_name("alternative")]
        if (truth := self.truth(part(node, "condition"))) is None:
            return self._either([lambda: self.run(branches[1]), lambda: self.run(branches[0])])
        taken, other = branches if truth else branches[::-1]
        if other and self._may_launch(other):
            with self.state.detour():
                self.run(other)
        return self.run(taken)

    def _either(self, ways: Sequence[Callable[[], Jump | None]]) -> Jump | None:
        """Takes each way in turn. A variable keeps the first value that is known on a way that goes on."""
        onward, jump = [], None
        for way in ways:
            with self.state.undone() as left:
                jump = way()
            onward += [left] * (jump is None)
        for cell in {cell: None for left in onward for cell in left}:
            values = [left.get(cell, cell.value) for left in onward]
            self.state.write(cell, next(filter(is_known, values), values[-1]))
        return None if onward else jump

    def _switch(self, node: Syntax) -> Jump | None:
        chosen = self.number(part(node, "condition")).value
        cases = [each for each in part(node, "body").named_children if each.type == "case_statement"]
        labels = [each.child_by_field_name("value") for each in cases]
        values = [label and self.number(label).value for label in labels]

        def way(at: int) -> Jump | None:
            nodes = (
                n
                for case, label in zip(cases[at:], labels[at:], strict=True)
                for n in case.named_children
                if n != label
            )
            jump = self._sequence(list(nodes))
            return None if jump is Jump.BREAK else jump

        if chosen is None or chosen not in values:
            return self._either([*(partial(way, at) for at in range(len(cases))), lambda: None])
        for at in (at for at, each in enumerate(cases) if values[at] != chosen and self._may_launch(each)):
            with self.state.detour():
                way(at)
        return way(values.index(chosen))

    def _for(self, node: Syntax) -> Jump | None:
        with self._nested():
            self.run(node.child_by_field_name("initializer"))
            if (counting := self._counting(node)) is None:
                return self._repeat(node)
            counter, start, stop = counting
            trips = binary("-", stop, start)
            if trips.value is not None and 0 < trips.value <= _FEW_TRIPS and not self.state.loops:
                return self._repeat(node)
            step = self._step(part(node, "update"))
            half = binary("*", binary("/", binary("/", trips, step), number(2)), step)
            self.state.write(counter, replace(binary("+", start, half), spread=(start, stop)))
            self._skim(node)
            self.state.write(counter, stop)
            return None

    def _counting(self, loop: Syntax) -> tuple[Cell, Number, Number] | None:
        test, update = loop.child_by_field_name("condition"), loop.child_by_field_name("update")
        if test is None or update is None or test.type != "binary_expression":
            return None
        op, (first, last) = self.tree.word(part(test, "operator")), self.tree.range(update)
        if op not in ("<", "<=", "!=") or {"++", "+="}.isdisjoint(self.words[first : last + 1]):
            return None
        counter = self.place(part(test, "left"))
        if counter is None or not isinstance(start := self.state.read(counter), Number):
            return None
        return (
            counter,
            replace(start, spread=None),
            binary("+", self.number(part(test, "right")), number(int(op == "<="))),
        )

    def _step(self, update: Syntax) -> Number:
        return self.number(part(update, "right")) if update.type == "assignment_expression" else number(1)

    def _skim(self, loop: Syntax) -> None:
        self.state.loops += 1
        try:
            self.run(part(loop, "body"))
        finally:
            self.state.loops -= 1

    def _repeat(self, loop: Syntax) -> Jump | None:
        """In full while its test is known. One that launches is left after its first launches."""
        test, launches = loop.child_by_field_name("condition"), len(self.state.launches)
        words = self.words[slice(*self.tree.range(loop))]
        is_search = len(words) <= _SHORT and "[" not in words  # as for a block size, and cheap enough to nest
        for trip in range(_MAX_TRIPS):
            goes_on = True if loop.type == "do_statement" and not trip else test and self.truth(test)
            if not goes_on:
                if not trip and (goes_on is None or self._may_launch(loop)):
                    self._skim(loop)
                break
            jump = self.run(part(loop, "body"))
            if jump is Jump.RETURN:
                return jump
            if jump is Jump.BREAK or len(self.state.launches) > launches or (self.state.loops and not is_search):
                break
            self.run(loop.child_by_field_name("update"))
        return None

    def _for_each(self, node: Syntax) -> None:
        items, name = self.value(part(node, "right")), self.words[self.tree.range(part(node, "declarator"))[1]]
        cells = list(items.memory.cells.values()) if isinstance(items, Pointer) else []
        with self._nested():
            self.frame.cells[name] = Cell(name, value=cells[len(cells) // 2].value if cells else None)
            self._skim(node)

    def _typedef(self, node: Syntax) -> None:
        for each in read_declaration(self.frame.scope, self.tree, node)[1]:
            self.frame.scope.bind(each.name, each.type)

    def _declaration(self, node: Syntax) -> None:
        declarators = read_declaration(self.frame.scope, self.tree, node)[1]
        first = self.tree.range(node)[0]
        for each in declarators:
            head = self.words[first : declarators[0].first]
            is_reference = self.words[each.first] == "&" and each.value
            bound = self.place(each.value) if is_reference and each.value else None
            self.frame.cells[each.name] = bound or self._variable(each, head, self._element_type(first, head))

    def _element_type(self, first: int, head: list[str]) -> Type:
        """Of `std::vector<float>` and its like."""
        return self.type_of(first + head.index("<") + 1, first + len(head) - 2) if head[-1:] == [">"] else UNKNOWN

    def _variable(self, declarator: Declarator, head: list[str], element: Type) -> Cell:
        if declarator.extents:
            return Cell(declarator.name, UNKNOWN, self._array(declarator))
        cell, node = Cell(declarator.name, declarator.type, loops=self.state.loops), declarator.value
        if node is None:
            args = self._misparsed_arguments(declarator)
        else:
            is_list = node.type == "argument_list" or (node.type == "initializer_list" and "vector" not in head)
            args = [self.value(each) for each in (node.named_children if is_list else [node])]
        kind = (head[: head.index("<")] if "<" in head else head or [""])[-1]
        value = None if declarator.type.depth else self.construct(kind, args, element)
        cell.value = self.state.fitted(cell, value or (args[0] if len(args) == 1 else None))
        return cell

    def _misparsed_arguments(self, declarator: Declarator) -> list[Value]:
        """`dim3 grid(a, b)` parses as a function that takes an `a` and a `b`."""
        if declarator.first == declarator.last or self.words[declarator.first + 1] != "(":
            return []
        return [self.tokens(each) for each in split_at_commas(self.words, declarator.first + 2, declarator.last)]

    def hand_out(self, routine: Routine) -> None:
        raise NotImplementedError

    def tokens(self, tokens: range) -> Value:
        raise NotImplementedError

    def _array(self, declarator: Declarator) -> Pointer:
        given = self.value(declarator.value) if declarator.value else None
        count = number(1)
        for extent in declarator.extents:
            length = len(given.memory.cells) if isinstance(given, Pointer) else 1
            count = binary("*", count, self.number(extent) if extent else number(length))
        of = declarator.type
        array = allocation(count, replace(of, depth=of.depth - len(declarator.extents)))
        if isinstance(given, Pointer):
            array.memory.cells.update(given.memory.cells)
        array.memory.typical.value = given if isinstance(given, str) else None
        return array


_RUNNERS: dict[str, Callable[[Statements, Syntax], Jump | None]] = {
    **dict.fromkeys(("compound_statement", "else_clause", "ERROR"), Statements._block),
    **dict.fromkeys(("while_statement", "do_statement"), Statements._repeat),
    "expression_statement": Statements._expression,
    "declaration": Statements._declaration,
    "type_definition": Statements._typedef,
    "if_statement": Statements._if,
    "switch_statement": Statements._switch,
    "for_statement": Statements._for,
    "for_range_loop": Statements._for_each,
    "return_statement": Statements._return,
    "try_statement": lambda self, node: self.run(part(node, "body")),
    "labeled_statement": lambda self, node: self.run(node.named_children[-1]),
    "break_statement": lambda self, node: Jump.BREAK,
    "continue_statement": lambda self, node: Jump.CONTINUE,
    **dict.fromkeys(("throw_statement", "goto_statement"), lambda self, node: Jump.RETURN),
}
