"""A language model's say in which changes are tried. It only picks among sites that the changes themselves list."""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from modelblaster.engine.llm.client import Client
from modelblaster.engine.llm.errors import Mishap, ModelError
from modelblaster.engine.llm.framing import UNTRUSTED, quoted
from modelblaster.engine.model.changes.registry import changes
from modelblaster.engine.model.loop.builds import Lowered
from modelblaster.engine.model.loop.journal import note
from modelblaster.engine.model.loop.proposals import Proposal, Proposer
from modelblaster.engine.model.program import Launch, Step
from modelblaster.kb.outcome import MODEL

ROLE = "model-advisor"
MOST_QUESTIONS = 3
MOST_ADVICE = 4  # in one reply
MOST_STEPS, MOST_SITES = 40, 60  # that are shown, the slowest first
SYSTEM = f"""You help to make a PyTorch model faster. You are shown its slowest steps, with their times and the least \
time that the device allows, and the changes that can be made, each with its sites. Pick up to {MOST_ADVICE} changes \
that you expect to save 3% of the whole time or more, each at the sites where it should pay. Each will be checked and \
timed. Reply with one JSON object and nothing else: {{"proposals": [{{"change": "NAME", "sites": ["SITE"]}}]}}. \
An empty list is a good answer if nothing will pay. {UNTRUSTED}"""


@dataclass(frozen=True)
class Advice:
    change: str
    sites: frozenset[str]


class Advisor:
    """It is asked at the start of a round and heard at the end, so the device never waits while there is other work."""

    def __init__(self, client: Client, proposer: Proposer) -> None:
        self.client, self.proposer = client, proposer
        self.trouble = client.closed_because
        self._questions = 0
        self._reply: asyncio.Task[str] | None = None

    def ask(self, now: Lowered) -> None:
        if self._reply is None and not self.trouble and self._questions < MOST_QUESTIONS and (menu := self._menu(now)):
            self._questions += 1
            device = self.proposer.kernels.costs.device
            parts = (f"The device is {device.name}, through {device.language}.", self._steps(now), menu)
            self._reply = asyncio.create_task(self.client.ask(SYSTEM, "\n\n".join(parts), role=ROLE, reply_tokens=2000))

    async def answer(self, patience: float) -> list[Advice]:
        if not (reply := self._reply) or not (await asyncio.wait([reply], timeout=max(patience, 0)))[0]:
            return []
        self._reply = None
        try:
            return read_advice(reply.result())
        except ModelError as error:
            self.trouble = str(error)
            return []

    def vetted(self, advice: Advice, now: Lowered) -> Proposal | None:
        """The plan may have moved on since it was asked."""
        change = changes().get(advice.change)
        sites = tuple(site for site in self.proposer.sites(change, now) if site.name in advice.sites) if change else ()
        note(f"the language model proposed {advice.change!r} at {len(advice.sites)} sites, of which {len(sites)} stand")
        return Proposal(change, sites, actor=MODEL) if change and sites else None

    async def close(self) -> None:
        if self._reply:
            self._reply.cancel()
            await asyncio.gather(self._reply, return_exceptions=True)

    def _slowest(self, now: Lowered) -> list[Step]:
        return sorted(now.program.steps, key=lambda step: -self.proposer.kernels.total(now, [step]))[:MOST_STEPS]

    def _steps(self, now: Lowered) -> str:
        kernels, tensors, lines = self.proposer.kernels, now.plan.graph.tensors, []
        for step in self._slowest(now):
            how = "generated" if isinstance(step, Launch) else step.implementation
            times = f"{kernels.total(now, [step]) * 1e6:.1f} us (limit {kernels.costs.floor(step, now) * 1e6:.1f})"
            lines.append(f"{how}, {times}:")
            for node in islice(now.nodes(step), 12):
                operands = ", ".join(f"{name}{list(tensors[name].shape)}" for name in node.operands)
                lines.append(f"  {node.name}{list(tensors[node.name].shape)} = {node.kind}({operands})")
        return f"All steps take {kernels.total(now) * 1e6:.1f} us.\n" + quoted("steps", "\n".join(lines), 12_000)

    def _menu(self, now: Lowered) -> str:
        shown, lines = {node.name for step in self._slowest(now) for node in now.nodes(step)}, []
        for change in changes().values():
            sites = [each.name for each in self.proposer.sites(change, now) if not each.nodes or each.nodes & shown]
            lines += [f"{change.name} ({change.summary}): {', '.join(sites[:MOST_SITES])}"] if sites else []
        return quoted("changes", "\n".join(lines), 8000) if lines else ""


def read_advice(text: str) -> list[Advice]:
    """Raises `ModelError`. Models wrap it in fences, prose and their own reasoning."""
    text = text.rpartition("</think>")[2]
    for start in islice((at for at, each in enumerate(text) if each == "{"), 20):
        with suppress(ValueError, RecursionError):
            listed = json.JSONDecoder(strict=False).raw_decode(text, start)[0].get("proposals")
            if isinstance(listed, list):
                formed = (each for each in listed if isinstance(each, dict) and isinstance(each.get("sites"), list))
                return [Advice(str(e.get("change")), frozenset(map(str, e["sites"]))) for e in formed][:MOST_ADVICE]
    raise ModelError(Mishap.MALFORMED, "the reply holds no JSON object with `proposals`")
