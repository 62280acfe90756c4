"""The model loop on a made-up device. Lowering, rewriting and writing are real; the test gives times and verdicts."""

from collections import Counter
from pathlib import Path

from modelblaster.engine.episode.results import Options, Result, Status
from modelblaster.engine.model.loop import assistant, assistants, optimize, workbench
from modelblaster.engine.model.loop.assistants import Assistants
from modelblaster.engine.model.program import Call
from modelblaster.engine.verify.results import Comparison, Confirmation, Failure, Verdict
from modelblaster.targets.device import Device, DeviceKind, Roofline
from modelblaster.targets.language import Language
from tests.model.folders import exported

GPU = Device("cuda:0", "A GPU", Language.CUDA, DeviceKind.GPU, "nvidia", "sm_90", "", "", 132, 1024, 49152, warp=32)
CPU = Device("opencl:0.0", "A CPU", Language.OPENCL, DeviceKind.CPU, "pocl", "x86-avx2", vector_bytes=32)
MS = 1e-3


def is_scheduled(text):
    return "_fast" in text or "_share" in text


class Simulation:
    """Stands in for the worker. Replace its methods to say how the device behaves."""

    eager = 100 * MS

    def __init__(self, patch, home):
        self.written, self.errands, self.requests = {}, [], Counter()
        self.out, write, helper = home / "out", workbench.write, assistant.Assistant()

        def recording(folder, program, *arguments, **choices):
            self.written[folder] = program, choices
            write(folder, program, *arguments, **choices)

        async def ask(_, errand):
            self.errands.append(errand)
            return await helper.answer(errand)

        async def limits(*_):
            return Roofline(1e12, 1e13, 2e-6)

        async def run_episode(subject, device, options):
            return self.episode(subject, options)

        patch.setenv("MODELBLASTER_HOME", str(home))
        patch.setattr(workbench, "write", recording)
        patch.setattr(optimize, "ModelWorker", self._open)
        patch.setattr(optimize, "roofline", limits)
        patch.setattr(assistants, "cores", lambda: 1)
        patch.setattr(Assistants, "ask", ask)
        patch.setattr(Assistants, "warm", limits)
        patch.setattr(assistant, "run_episode", run_episode)

    def kernel(self, launch, text):
        return MS if is_scheduled(text) else 10 * MS

    def call(self, node):
        return 5 * MS

    def overhead(self, choices):
        return 0.0

    def fault(self, program, thorough):
        return None

    def episode(self, subject, options):
        return Result(
            subject.kernel.name, Status.UNCHANGED, "no schedule applies", declined=(("unroll", "it has no loop"),)
        )

    async def run(self, text, device=GPU, budget=300.0, llm=None, max_evals=2, **listeners):
        subject, self._graph, self._interface = exported(text, False, "cpu")
        options = Options(budget, max_evals, llm=llm)
        return await optimize.optimize_model(subject.problem, device, options, self.out, **listeners)

    def files(self):
        return {each.stem: each.read_text() for each in sorted(Path(self.out, "kernels").glob("*"))}

    def _open(self, problem, device, **_):
        self.problem, self.device = problem, device
        return self

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        pass

    async def export(self, timeout=None):
        return self._graph, self._interface

    async def check(self, folder, thorough):
        self.requests["check"] += 1
        if fault := self.fault(self.written[folder][0], thorough):
            return Confirmation(Verdict.DIFFERS, fault, Failure.WRONG)
        return Confirmation(Verdict.SAME, checks=("thorough" if thorough else "quick",))

    async def profile(self, folder):
        self.requests["profile"] += 1
        return self._steps(folder)

    async def time(self, folder, against, seconds):
        before, after = (
            sum(self._steps(each)) + self.overhead(self.written[each][1]) if each else self.eager
            for each in (against, folder)
        )
        return Comparison(before, after, before / after, (0.999 * before / after, 1.001 * before / after))

    def _steps(self, folder):
        program = self.written[folder][0]
        return [
            self.call(step.node) if isinstance(step, Call) else self.kernel(step, program.kernels[step.kernel].text)
            for step in program.steps
        ]
