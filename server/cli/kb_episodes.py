"""`modelblaster kb show --episodes` and `--episode`."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

from modelblaster.engine.figures import figure
from modelblaster.kb.claim import Author
from modelblaster.kb.episodes import Episode, Node, Review, Story
from modelblaster.kb.outcome import BUILT_IN, CONFIRMED
from modelblaster.kb.wording import spelt, times
from modelblaster.server.cli.output import counted, say, say_rows, say_table

_ID = 8  # characters
_SETTINGS = 3  # of one technique under one parent
_REVIEWS = 3
_DEEPEST = 12  # an imported episode may be one long chain


def date(at: float) -> str:
    try:
        return time.strftime("%Y-%m-%d %H:%M", time.localtime(at))
    except (OverflowError, OSError, ValueError):  # it was imported
        return "undated"


def show_list(episodes: Sequence[Episode], *, is_cut: bool) -> None:
    if not episodes:
        say("No episodes.")
        return
    rows = [
        [each.id[:_ID], date(each.at), each.kernel, each.scope[0], each.origin, str(each.outcomes), _result(each)]
        for each in episodes
    ]
    say_table(["Episode", "When", "Kernel", "On", "From", "Outcomes", "Offered"], rows, numeric=2)
    more = " --all lists every one." * is_cut
    say(("Offered is the speed-up as it was screened, which is rougher than the confirmed one.", "dim"))
    say((f"`modelblaster kb show --episode ID` shows its designs.{more}", "dim"))


def show_story(story: Story, *, whole: bool) -> None:
    episode = story.episode
    where = f"{episode.scope[-1]} ({episode.scope[0]}), {date(episode.at)}, {episode.origin}, {episode.timing}"
    say((episode.kernel or f"Episode {episode.id[:_ID]}", "bold"), f" on {where}")
    say()
    say_table(["Design", "Outcome", "Expected", "Gain", "Total"], list(_tree(story.designs, whole)), numeric=3)
    say(("Expected and Gain are over a design's parent in the tree, and Total is over the original.", "dim"))
    say(("Faster and slower are against the best design so far.", "dim"))
    telling = [each for each in story.reviews if each.author is Author.MODEL or each.gap or each.accepted]
    reviews = story.reviews if whole else sorted(telling, key=lambda each: each.author is not Author.MODEL)[:_REVIEWS]
    for review in sorted(reviews, key=lambda each: each.at):
        _show_review(review)
    if hidden := len(story.reviews) - len(reviews):
        say()
        say((f"--all shows {counted(hidden, 'more review')}.", "dim"))


def _result(episode: Episode) -> str:
    return f"{figure(episode.speedup)}x{' est.' * (episode.timing != 'measured')}" if episode.speedup else "none"


def _tree(designs: Sequence[Node], whole: bool) -> Iterator[list[str]]:
    by_number = {each.design: each for each in designs}
    children: defaultdict[int | None, list[Node]] = defaultdict(list)
    for node in designs:
        children[node.parent if node.parent in by_number else None].append(node)
    yield [f"original ({designs[0].state})" if designs else "original", "", "", "", "1.00x"]
    left = dict(by_number)
    stack: list[tuple[Node | str, int]] = [(each, 1) for each in reversed(_siblings(children[None], children, whole))]
    while stack or left:
        item, depth = stack.pop() if stack else (next(iter(left.values())), 1)  # what is left is in a cycle
        indent = "  " * min(depth, _DEEPEST)
        if isinstance(item, str):
            yield [indent + item, "", "", "", ""]
        elif left.pop(item.design, None):
            yield _row(item, by_number.get(item.parent), indent)
            stack += [(each, depth + 1) for each in reversed(_siblings(children[item.design], children, whole))]
        if not stack:
            left = {number: each for number, each in left.items() if children[number]}


def _siblings(nodes: Sequence[Node], children: dict[int | None, list[Node]], whole: bool) -> list[Node | str]:
    """By technique. Of a long run of settings, only the best and those that led somewhere."""
    groups: dict[str, list[Node]] = {}
    for node in nodes:
        groups.setdefault(node.technique, []).append(node)
    shown: list[Node | str] = []
    for technique, group in groups.items():
        best = sorted(group, key=lambda each: -(each.speedup or 0))[:_SETTINGS]
        is_short = whole or len(group) <= _SETTINGS + 1
        kept = [
            each for each in group if is_short or each in best or each.outcome == CONFIRMED or children.get(each.design)
        ]
        shown += kept
        if hidden := [each for each in group if each not in kept]:
            failed = sum(each.speedup is None for each in hidden)
            shown.append(f"and {len(hidden)} more of {technique}{f', {failed} with no time' * bool(failed)} (--all)")
    return shown


def _row(node: Node, parent: Node | None, indent: str) -> list[str]:
    inherited = {parent.technique, *parent.steps} if parent else set()
    words = [f"{node.design}.", node.technique, spelt(tuple(node.params.items()))]
    words += [f"+ {each}" for each in node.steps if each not in inherited]
    words.append(f"[{node.actor}]" * (node.actor != BUILT_IN))
    expected = "" if node.expected is None else _gain(node.expected)
    gain = "" if node.speedup is None else "<0.5x" if node.reward <= -1 else _gain(node.reward)
    total = f"{figure(node.speedup)}x" if node.speedup else ""
    return [indent + " ".join(filter(None, words)), node.outcome, expected, gain, total]


def _gain(reward: float) -> str:
    return times(1 / max(1 - reward, 1e-4))


def _show_review(review: Review) -> None:
    say()
    who = "a language model (model-written)" if review.author is Author.MODEL else "the statistical critic"
    say((f"Review by {who}", "bold"))
    rows = [("Policy", review.evaluation), ("Gap", review.gap)]
    rows += [("Accepted", each) for each in review.accepted] + [("Rejected", each) for each in review.rejected]
    say_rows([each for each in rows if each[1]])
