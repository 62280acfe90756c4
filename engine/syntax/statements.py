"""Lifts a function's body."""

from dataclasses import replace

from tree_sitter import Node as Syntax

from modelblaster.engine.ir import statements as ir
from modelblaster.engine.ir.effects import declared
from modelblaster.engine.ir.expressions import Construct, Expr, Literal, OpaqueExpr, Span, as_expr
from modelblaster.engine.ir.logic import negate
from modelblaster.engine.ir.ranges import own_jumps
from modelblaster.engine.ir.statements import Body, Stmt
from modelblaster.engine.ir.types import UNKNOWN
from modelblaster.engine.ir.walk import names_in, walk
from modelblaster.engine.syntax.declarations import initial_value
from modelblaster.engine.syntax.expressions import ExpressionReader
from modelblaster.engine.syntax.groups import names_group
from modelblaster.engine.syntax.layout import Layout, decorated
from modelblaster.engine.syntax.loop_tests import Test, read_test, with_effects
from modelblaster.engine.syntax.simple_statements import read_simple
from modelblaster.engine.syntax.switches import Arm, as_chain
from modelblaster.engine.syntax.tokens import is_word
from modelblaster.engine.syntax.tree import MisreadError, part
from modelblaster.engine.syntax.typenames import read_specifiers
from modelblaster.targets.language import Language

_WITH_BODIES = (
    "compound_statement",
    "if_statement",
    "for_statement",
    "while_statement",
    "do_statement",
    "switch_statement",
)
_NAMING = ("using", "typedef", "namespace", "static_assert")
_MOST_CASES = 32  # each makes the tree deeper
_JUMPS = {"break_statement": ir.Break, "continue_statement": ir.Continue}


class StatementReader:
    def __init__(self, reader: ExpressionReader, start: int, is_kernel: bool = False, is_flat: bool = False) -> None:
        self.reader = reader
        self.prologue: list[str] = []
        self._has_prologue = is_kernel and reader.code.language is Language.CUDA
        self._is_flat = is_flat
        self.tree, self.code, self.scope = reader.tree, reader.code, reader.scope
        self.layout = Layout(self.code, start)

    def block(self, node: Syntax) -> Body:
        """The statements between a pair of braces."""
        first, last = self.tree.range(node)
        if not self._is_sound(node):
            return (self.opaque(first + 1, last - 1),) if first + 1 < last else ()
        statements: list[Stmt] = []
        with self.scope.nested():
            for child in node.named_children:
                statements += self._statement(child)
        statements += self._pragmas(last)
        return (*statements, *self.layout.closing(self.code.tokens[last].start))

    def opaque(self, first: int, last: int) -> Stmt:
        span = self.code.span(first, last)
        comments, blank = self.layout.leading(span.start)
        self.layout.skip(span.end)
        return ir.Opaque(self.code.spelling(first, last), span=span, comments=comments, blank_before=blank)

    def _is_sound(self, block: Syntax) -> bool:
        """Whether any parse errors stay inside whole statements, so that the others are where they seem."""
        if not block.has_error:
            return True
        for child in block.named_children:
            if child.is_error or child.is_missing:
                return False
            if child.has_error:
                words = (child.text or b"").decode().split()
                if not words or words[-1] not in ";}" or any(words.count(a) != words.count(b) for a, b in ("()", "{}")):
                    return False
        return True

    def _pragmas(self, at: int) -> list[Stmt]:
        span = Span(self.code.tokens[at].start, self.code.tokens[at].start)
        return [ir.Opaque(f"#pragma {text}", span=span) for text in self.code.pragmas.get(at, ())]

    def _statement(self, node: Syntax) -> list[Stmt]:
        first, last = self.tree.whole_range(node)
        if self.code.words[last] != ";" and node.type.endswith("_specifier"):
            last += 1
        span = self.code.span(first, last)
        comments, blank = self.layout.leading(span.start)
        depth, position = self.scope.file.depth, self.layout.position
        try:
            self.scope.file.descend()
            statements = self._compound(node, first) if node.type in _WITH_BODIES else self._simple(node, first, last)
        except MisreadError:
            statements = None
            self._forget(node, first, last)
        self.scope.file.depth = depth
        if node.type not in _WITH_BODIES and self._is_prologue(first, last):
            self.prologue.append(self.code.spelling(first, last))
            statements = []
        if statements is None:
            self.layout.position = position
            statements = [self.opaque(first, last)]
        statements = [statement.at(span) for statement in statements]
        if node.type not in _WITH_BODIES:
            comments += self.layout.leading(span.end)[0]
        if not (statements and isinstance(statements[0], ir.For) and statements[0].pragma):
            statements = self._pragmas(first) + statements
        self.layout.skip(span.end)
        return decorated(
            statements, comments, blank, None if node.type in _WITH_BODIES else self.layout.trailing(span.end)
        )

    def _is_prologue(self, first: int, last: int) -> bool:
        """Whether it only names a type or a group, directly in a kernel, and would mean the same at its top."""
        if not (self._has_prologue and len(self.scope.frames) == 2 and self.code.locate(first, last)[1]):
            return False
        words, locals_ = self.code.words[first : last + 1], self.scope.frames[1]
        if words[0] in _NAMING and "{" not in words:
            return not any(isinstance(locals_.get(word), Expr) for word in words)
        return names_group(self.scope, words, self._is_flat)

    def _forget(self, node: Syntax, first: int, last: int) -> None:
        """A declaration that could not be read may hide other variables."""
        if node.type not in _WITH_BODIES and node.type != "expression_statement":
            words = self.code.words
            for at in range(first + 1, last):
                ends_name = words[at + 1] in ("=", ",", ";", "[", "(", "{")
                follows_type = is_word(words[at - 1]) or words[at - 1] in (">", "*", "&", ",")
                if is_word(words[at]) and ends_name and follows_type and node.type != "return_statement":
                    self.scope.bind(words[at], OpaqueExpr(words[at]))

    def _simple(self, node: Syntax, first: int, last: int) -> list[Stmt] | None:
        if node.has_error:
            raise MisreadError
        parts = node.named_children
        if node.type in _JUMPS:
            return [_JUMPS[node.type]()]
        if node.type == "return_statement" and parts and parts[0].type == "initializer_list":
            return self._return_list(parts[0])
        if node.type == "return_statement":
            return [ir.Return(self.reader.read(parts[0]) if parts else None)]
        if node.type != "expression_statement":
            return read_simple(self.reader, node)
        statements = read_simple(self.reader, parts[0]) if parts else []
        if statements and len(statements) == 1:
            span, exact = self.code.locate(first, last - 1)
            if exact:
                self.reader.spelled.record(statements[0], span)
        return statements

    def _return_list(self, braces: Syntax) -> list[Stmt] | None:
        """Braces that stand for a value of the function's type."""
        item = self.scope.item
        returns = read_specifiers(self.scope, item.start, item.name_at - 1)
        if not returns.plain or returns.type.depth:
            return None
        value = initial_value(self.reader, braces, returns.type.value)
        if value is None and self.scope.is_type_parameter(returns.type.spelling):
            value = Construct(self.reader.arguments(braces), of=UNKNOWN.addressed())  # printed as bare braces
        return None if value is None else [ir.Return(value)]

    def _compound(self, node: Syntax, first: int) -> list[Stmt] | None:
        if node.type == "compound_statement":
            return [ir.Block(self.block(node))]
        if node.has_error and any(
            each.has_error and each.type not in (*_WITH_BODIES, "else_clause") for each in node.children
        ):
            return None
        if node.type == "if_statement":
            return self._if(node)
        if node.type == "do_statement":
            return self._do(node)
        if node.type == "switch_statement":
            return self._switch(node)
        with self.scope.nested():
            return self._loop(node, first)

    def _branch(self, node: Syntax) -> tuple[Body, str | None]:
        """A controlled statement, and the comment that ends the line of its head."""
        first = self.tree.whole_range(node)[0]
        head_end = self.code.tokens[first - 1].end
        inside, _ = self.layout.leading(head_end)
        trailing = self.layout.trailing(head_end)
        with self.scope.nested():
            body = self.block(node) if node.type == "compound_statement" else tuple(self._statement(node))
        return tuple(decorated(list(body), inside, False, None)), trailing

    def _tested(self, node: Syntax) -> Syntax:
        value = part(node, "condition").named_children
        if len(value) != 1 or value[0].type == "declaration":
            raise MisreadError
        return value[0]

    def _if(self, node: Syntax) -> list[Stmt]:
        condition = self.reader.read(self._tested(node))
        then, trailing = self._branch(part(node, "consequence"))
        otherwise: Body = ()
        if (clause := node.child_by_field_name("alternative")) is not None:
            if len(clause.named_children) != 1:
                raise MisreadError
            otherwise, note = self._branch(clause.named_children[0])
            otherwise = tuple(decorated(list(otherwise), (note,) if note else (), False, None))
        if trailing is None and len(then) == 1 and isinstance(then[0], ir.Return | ir.Break | ir.Continue):
            then, trailing = (replace(then[0], trailing=None),), then[0].trailing
        return [ir.If(condition, then, otherwise, trailing=trailing)]

    def _do(self, node: Syntax) -> list[Stmt] | None:
        """`do { ... } while (0)`, the wrapper of a statement macro, is only a block."""
        test = read_test(self.reader, self._tested(node))
        body, trailing = self._branch(part(node, "body"))
        jumps = {type(each) for each in own_jumps(body)}
        hidden = any(isinstance(each, ir.Opaque) for each in walk(body))  # it may hold a jump
        if isinstance(test.condition, Literal) and not test.condition.value:
            return None if jumps or hidden else [ir.Block(body, trailing=trailing)]
        own = declared(each for each in body if isinstance(each, ir.Declare))
        if hidden or ir.Continue in jumps or own & names_in((*test.before, test.condition, *test.after)):
            return None
        span = self.tree.span(part(node, "condition"))
        self.reader.spelled.recast.add(self.tree.span(node) if test.before or test.after else span)
        leave = ir.If(negate(test.condition), (*test.after, ir.Break(span=span)), span=span)
        return [ir.For((), as_expr(1), (), (*body, *test.before, leave, *test.after), trailing=trailing)]

    def _switch(self, node: Syntax) -> list[Stmt] | None:
        """In a C library one mostly picks among versions, each of which is a kernel of its own, so it stays text."""
        cases, end = part(node, "body").named_children, self.tree.range(node)[1]
        if node.has_error or self.code.language is Language.RVV or len(cases) > _MOST_CASES:
            return None
        if any(each.type != "case_statement" for each in cases):
            return None
        selector, arms, labels = self.reader.read(self._tested(node)), list[Arm](), list[Expr | None]()
        self.scope.file.descend(len(cases))
        for case in cases:
            value = case.child_by_field_name("value")
            labels.append(value and self.reader.read(value))
            with self.scope.nested():
                body = [each for child in case.named_children if child != value for each in self._statement(child)]
                if self.scope.frames[-1].keys() & self.code.words[self.tree.range(case)[1] : end]:
                    return None  # a later case uses its variable
            if body or case == cases[-1]:
                arms.append(Arm(tuple(labels), tuple(body), self.tree.span(case)))
                labels = []
        self.reader.spelled.recast.add(self.tree.span(node))
        return as_chain(selector, arms)

    def _loop(self, node: Syntax, first: int) -> list[Stmt] | None:
        init: list[Stmt] | None = []
        step: list[Stmt] | None = []
        if node.type == "while_statement":
            test = read_test(self.reader, self._tested(node))
        else:
            init = self._clause(node.child_by_field_name("initializer"))
            tested = node.child_by_field_name("condition")
            test = read_test(self.reader, tested) if tested else Test(as_expr(1))
            step = self._clause(node.child_by_field_name("update"))
        if init is None or step is None or len({type(each) for each in init}) > 1:
            return None
        body, trailing = self._branch(part(node, "body"))
        loop = ir.For(tuple(init), test.condition, tuple(step), body, self._loop_pragma(first), trailing=trailing)
        if not (test.before or test.after):
            return [loop]
        self.reader.spelled.recast.add(self.tree.span(node))
        return with_effects(loop, test)

    def _clause(self, node: Syntax | None) -> list[Stmt] | None:
        statements = [] if node is None else read_simple(self.reader, node)
        return statements and [replace(each, span=node and self.tree.span(node)) for each in statements]

    def _loop_pragma(self, first: int) -> str | None:
        words = self.code.words
        if words[first : first + 4] == ["__attribute__", "(", "(", "opencl_unroll_hint"]:
            return f"unroll {words[first + 5]}" if words[first + 4] == "(" else "unroll"
        pragmas = self.code.pragmas.get(first, [])
        return pragmas[0] if len(pragmas) == 1 else None
