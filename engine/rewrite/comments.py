"""No rewrite loses a comment, unless it is about threads that work together and no longer do so in that way."""

from collections.abc import Iterator
from dataclasses import replace

from modelblaster.engine.forms.cooperation.table import cooperates
from modelblaster.engine.ir.statements import Body, Declare, Stmt
from modelblaster.engine.ir.walk import find, map_bodies, names_in


def keep_comments(old: Body, new: Body) -> Body:
    """`new` with the comments of `old` that it lacks, each above the declaration that it was about, or at the top."""
    present = {comment for statement in find(new, Stmt) for comment in _comments(statement)}
    homeless: list[str] = []
    for statement in (each for each in find(old, Stmt) if not cooperates(each) or each in find(new, Stmt)):
        if lost := tuple(comment for comment in _comments(statement) if comment not in present):
            present.update(lost)
            if (home := _home(statement, new)) is None:
                homeless += lost
            else:
                new = _commented(new, home, lost)
    if homeless and new:
        return (replace(new[0], comments=(*homeless, *new[0].comments)), *new[1:])
    return new


def _comments(statement: Stmt) -> Iterator[str]:
    yield from statement.comments
    if statement.trailing:
        yield statement.trailing


def _home(statement: Stmt, new: Body) -> Stmt | None:
    """The same statement, or else the one that declares what it declared."""
    if same := next((each for each in find(new, Stmt) if each == statement), None):
        return same
    head = getattr(statement, "init", None) or (statement,)
    names = names_in(each.name for each in head if isinstance(each, Declare))
    for candidate in find(new, Stmt):
        declares = getattr(candidate, "init", None) or (candidate,)
        if any(isinstance(each, Declare) and each.name.id in names for each in declares):
            return candidate
    return None


def _commented(body: Body, home: Stmt, comments: tuple[str, ...]) -> Body:
    done = False

    def visit(part: Body) -> Body:
        nonlocal done
        result = []
        for statement in part:
            if statement is home and not done:
                done = True
                result.append(replace(statement, comments=(*statement.comments, *comments)))
            else:
                result.append(map_bodies(statement, visit))
        return tuple(result)

    changed = visit(body)
    return changed if done else (replace(body[0], comments=(*comments, *body[0].comments)), *body[1:])
