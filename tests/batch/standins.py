"""A GPU and a search that are made up, with edits that are real. As a program, it is an agent that has them."""

import asyncio
import json
import os
import signal
import sys
from dataclasses import replace
from pathlib import Path

from modelblaster.engine.episode import session
from modelblaster.engine.episode.results import OtherFile, Result, Status
from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.llm.client import Client
from modelblaster.engine.rewrite.edit import apply_rewrite
from modelblaster.engine.verify.results import Comparison
from modelblaster.kb.store import open_store
from modelblaster.targets.device import Roofline
from modelblaster.targets.discovery import Survey
from modelblaster.targets.home import knowledge_path
from tests.edit.rewrites import relaunch, replacing
from tests.kb.outcomes import outcome
from tests.project.workspaces import GPU


class Stage:
    """A folder, shared by all processes, with a line for each episode and the mishaps that are to come."""

    def __init__(self, folder):
        self.folder = folder

    def plan(self, kernel, *mishaps):
        (self.folder / kernel).write_text(" ".join(mishaps))

    def next_for(self, kernel):
        first, *rest = ((path.read_text() if (path := self.folder / kernel).exists() else "") or " ").split(" ")
        self.plan(kernel, *rest)
        return first

    def log(self, **facts):
        with (self.folder / "log").open("a") as file:
            file.write(json.dumps(facts) + "\n")

    def episodes(self):
        """Those since it was last asked."""
        lines = (log.read_text() if (log := self.folder / "log").exists() else "").splitlines()
        log.write_text("")
        return list(map(json.loads, lines))

    def kernels(self):
        return [each["kernel"] for each in self.episodes()]


def gain(subject, block, speedup):
    rewrite = relaunch(subject, f"cdiv(rows,{block})", str(block), patches=replacing(subject, "s = 0", "s = 0.f"))
    new = apply_rewrite(subject, rewrite)
    pairs = zip(subject.unit.launchers, new.unit.launchers, strict=True)
    others = tuple(OtherFile(old.path, old.text, each.text) for old, each in pairs)
    found = {"text": new.unit.text, "others": others, "comparison": Comparison(speedup, 1.0, speedup, (1.5, 9.0))}
    return Result(subject.kernel.name, Status.IMPROVED, entry=new.kernel.name, **found)


def install(stage, patch):
    async def run_episode(subject, _device, options, _on_progress, _on_cancel, on_gain):
        name = subject.kernel.name
        async with open_store(knowledge_path()) as store:
            known = [each["episode"] async for each in store.records()]
            await store.record([outcome(episode=name)])
        seen = {"headers": dict(subject.unit.headers), "captured": subject.captured}
        stage.log(kernel=name, known=known, process=os.getpid(), path=str(subject.unit.path), **seen)
        if (mishap := stage.next_for(name)) == "fault":
            raise ZeroDivisionError("of ours")
        if mishap == "fail":
            return Result(name, Status.FAILED, "the connection dropped")
        if mishap == "helper":
            result, helper = gain(subject, 256, 2.0), fresh_name("helper", subject.unit.identifiers)
            return replace(result, text=f"__device__ void {helper}() {{}}\n{result.text}")
        if mishap:
            on_gain(gain(subject, 512, 3.0))
            os.kill(*{"die": (os.getpid(), signal.SIGKILL), "interrupt": (command, signal.SIGINT)}[mishap])
            await asyncio.sleep(60)
        result = gain(subject, 256, 2.0)
        if options.llm:
            async with Client(options.llm) as client:
                said = await client.ask("Be brief.", name, role="actor")
                return replace(result, changes=(said, f"key: {client.endpoint.key}"))
        return result

    async def device(*_):
        return GPU

    async def roofline(_):
        return Roofline(1e12, 1e13, 1e-6)

    command = os.getppid() if __name__ == "__main__" else os.getpid()
    for name, stand_in in {"run_episode": run_episode, "choose_device": device, "roofline": roofline}.items():
        patch(session, name, stand_in)


if __name__ == "__main__":
    from modelblaster.server.batch import agent

    async def survey(language):
        return Survey((GPU,)) if language == "cuda" else Survey((), "it has no such driver")

    install(Stage(Path(sys.argv.pop(1))), setattr)
    agent.survey = survey
    if release := os.environ.get("RELEASE"):
        agent.release = lambda: release
    agent.main()
