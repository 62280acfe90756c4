"""A model search's use of the knowledge base. If that fails, the search goes on without it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from modelblaster.engine.episode.experience import PATIENCE, scope_of
from modelblaster.engine.model.changes.change import Change
from modelblaster.engine.model.loop.results import Decision
from modelblaster.engine.model.loop.standing import UNCONFIRMED, UNTUNED
from modelblaster.kb.changes import ChangeOutcome, ChangeTally, record_changes, tally_changes
from modelblaster.kb.errors import KnowledgeError
from modelblaster.kb.recall import Precedent, recall, shared_depth
from modelblaster.kb.shipped import open_knowledge
from modelblaster.kb.store import open_store
from modelblaster.targets.device import Device
from modelblaster.targets.home import knowledge_path

_PRIOR_TRIES = 4  # of which half were kept
_BY_DEPTH = (0.0, 0.5, 0.8, 1.0)  # another target, the same family, the same architecture, this device


@dataclass
class Memory:
    device: Device
    precedents: list[Precedent] = field(default_factory=list)
    tallies: list[ChangeTally] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    async def consult(self) -> None:
        try:
            async with open_knowledge(knowledge_path(), PATIENCE) as store:
                self.warnings += store.warnings
                self.precedents = await recall(store, scope_of(self.device))
                async with store.database.transaction() as connection:
                    self.tallies = await tally_changes(connection)
        except KnowledgeError as error:
            self.warnings.append(f"{error}. This search ran without it")

    def chance(self, change: Change) -> float:
        """That it is kept, when it is forecast to pay."""
        kept, tries = _PRIOR_TRIES / 2, float(_PRIOR_TRIES)
        for each in (each for each in self.tallies if (each.change, each.version) == (change.name, change.version)):
            weight = _BY_DEPTH[min(shared_depth(each.scope, scope_of(self.device)), len(_BY_DEPTH) - 1)]
            kept, tries = kept + weight * each.kept, tries + weight * each.tries
        return kept / tries

    async def learn(self, decisions: Iterable[Decision]) -> None:
        scope = scope_of(self.device)
        outcomes = [
            ChangeOutcome(scope, d.change, d.version, d.actor, len(d.sites), d.kept, d.expected, d.speedup)
            for d in decisions
            if d.reason not in (UNCONFIRMED, UNTUNED)  # they say more of the budget than of the change
        ]
        try:
            if outcomes:
                async with open_store(knowledge_path(), PATIENCE) as store:
                    await record_changes(store.database, outcomes)
        except KnowledgeError as error:
            self.warnings.append(f"{error}. What this search found out about changes was not saved")
