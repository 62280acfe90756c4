"""The language server beside clangd: start-up, the time from a change to fresh diagnostics, and memory.

    python -m bench.editor [--clangd PATH] [--edits N] [--soak N] [--no-episode]

Both servers get the same files, made of the drafts in examples/, and the same edits, in turn. An edit changes a
statement inside a kernel, another kernel each time, so no text is seen twice. Byte-compile first if Python may not.
"""

import argparse
import asyncio
import itertools
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.lsp.client import Buffer, Editor

EXAMPLES = Path(__file__).parents[1] / "examples"
LINES = 400
STARTS = 5
TOOLKIT = os.environ.get("CUDA_HOME") or max(Path("/usr/local").glob("cuda*"), default="")
LANGUAGES = {
    "opencl": (".cl", ["-xcl", "-cl-std=CL1.2"]),
    "cuda": (
        ".cu",
        ["-xcuda", "--cuda-host-only", f"--cuda-path={TOOLKIT}", "-Wno-unknown-cuda-version", "-idirafter."],
    ),
    "rvv": (".c", ["-xc", "--target=riscv64-linux-gnu", "-march=rv64gcv_zfh_zvfh"]),
}
CAPABILITIES = {"window": {"workDoneProgress": True}, "textDocument": {"publishDiagnostics": {"versionSupport": True}}}
SLOT = re.compile(r"int edit = (\d+);")
SHARED_SLOTS = {  # edits outside the kernels
    "opencl": {
        "an `#if`": r"#if (\d+)",
        "the number in a `#define` that every kernel uses": r"#define SHARED (\d+)",
        "an expression in such a `#define`": r"#define TWICE \(2 \* (\d+)",
    },
    "cuda": {"a `main` that launches every kernel": r"int host = (\d+);"},
}


def make_file(language: str, lines: int) -> str:
    """Drafts one after another, with their names made distinct and a statement to edit in each kernel."""
    drafts = sorted((EXAMPLES / language).glob("*" + LANGUAGES[language][0]))
    drafts = [each for each in drafts if not re.search(r"\bvsetvl_", each.read_text())]  # names that clang has dropped
    includes, parts = {}, []
    for number, draft in enumerate(itertools.cycle(drafts)):
        text = draft.read_text()
        includes |= dict.fromkeys(re.findall(r"^#include.*\n", text, re.MULTILINE))
        text = re.sub(r"^#include.*\n", "", text, flags=re.MULTILINE)
        declared = r"^#define (\w+)|^(?:constexpr|typedef|__constant) [^=;(]*?(\w+) *[=;[]|^\w[\w *\"]*?(\w+)\("
        for name in {"".join(each) for each in re.findall(declared, text, re.MULTILINE)}:
            text = re.sub(rf"\b{name}\b", f"{name}_{number}", text)
        kernel = rf"^({'(?:void|float) ' if language == 'rvv' else '(?:__kernel|__global__)'}[^{{;]*\{{)"
        parts.append(re.sub(kernel, r"\1\n    int edit = 0; (void)(SHARED + TWICE);", text, flags=re.MULTILINE))
        whole = "".join(includes) + "#define SHARED 0\n#define TWICE (2 * 0)\n" + "\n".join(parts) + "#if 0\n#endif\n"
        whole += main_for(whole) if language == "cuda" else ""
        if whole.count("\n") >= lines:
            return whole
    raise AssertionError


def main_for(text: str) -> str:
    kernels = re.findall(r"(?<!>\n)^__global__ void (\w+)\(([^)]*)\)", text, re.MULTILINE)
    launches = (f"    {name}<<<n, 256>>>({', '.join('0' for _ in params.split(','))});\n" for name, params in kernels)
    return f"int main(int n, char **)\n{{\n    int host = 0;\n{''.join(launches)}}}\n"


class Typist:
    def __init__(self, buffer: Buffer) -> None:
        self.buffer = buffer
        self.slot = SLOT
        self.count = 0

    async def edit(self, **extra: object) -> float:
        """Seconds until the diagnostics for the new version."""
        self.count += 1
        slots = list(self.slot.finditer(self.buffer.text))
        slot = slots[self.count * 7919 % len(slots)]
        self.buffer.editor.events.clear()
        self.buffer.splice(*slot.span(1), str(self.count), **extra)
        started = time.perf_counter()
        await self.buffer.diagnostics()
        return time.perf_counter() - started


async def start(folder: Path, command: list[str] | None = None) -> tuple[Editor, float]:
    editor, started = Editor(folder), time.perf_counter()
    await editor.start(CAPABILITIES, command=command, rootUri=folder.as_uri())
    return editor, time.perf_counter() - started


def megabytes(editor: Editor) -> float:
    return psutil.Process(editor.process.pid).memory_info().rss / 1e6


def spread(seconds: list[float]) -> str:
    return f"{statistics.median(seconds) * 1e3:.1f} ({statistics.quantiles(seconds, n=20)[-1] * 1e3:.0f})"


async def start_up(folder: Path) -> None:
    ready, first = [], []
    for _ in range(STARTS):
        editor, seconds = await start(folder)
        started = time.perf_counter()
        await editor.open("first.cl", make_file("opencl", LINES)).diagnostics()
        ready.append(seconds)
        first.append(seconds + time.perf_counter() - started)
        idle = megabytes(editor)
        await editor.stop()
    print(f"ready in {statistics.median(ready):.2f} s; first diagnostics at {statistics.median(first):.2f} s")
    print(f"{idle:.0f} MB with one file open")


async def check_clangd(buffer: Buffer) -> None:
    """It must find no error in the file, and find one that is put in: else it is not doing the work."""
    errors = [each["message"] for each in await buffer.diagnostics() if each["severity"] == 1]
    buffer.replace("int edit = 0;", "int edit = missing;")
    if errors or not any("missing" in each["message"] for each in await buffer.diagnostics()):
        raise SystemExit(f"clangd does not parse {buffer.uri}: {errors[:3]}")
    buffer.replace("int edit = missing;", "int edit = 0;")
    await buffer.diagnostics()


async def latency(folder: Path, language: str, lines: int, options: argparse.Namespace) -> None:
    suffix, flags = LANGUAGES[language]
    name, text = f"kernels{lines}{suffix}", make_file(language, lines)
    (folder / name).write_text(text)
    entry = {"directory": str(folder), "file": name, "arguments": ["clang", *flags, name]}
    (folder / "compile_commands.json").write_text(json.dumps([entry]))
    (ours, _), (clangd, _) = await start(folder), await start(folder, [options.clangd, "--background-index=0"])
    mine, theirs = Typist(ours.open(name, text)), Typist(clangd.open(name, text))
    await mine.buffer.diagnostics()
    await check_clangd(theirs.buffer)

    async def row(label: str, edits: int) -> None:
        times = [
            (await mine.edit(), await theirs.edit(), await theirs.edit(wantDiagnostics=True)) for _ in range(edits)
        ]
        cells = [label, str(text.count("\n")), *(spread(list(each)) for each in zip(*times, strict=True))]
        print(f"| {' | '.join(cells)} |", flush=True)

    await row(language, options.edits)
    for label, slot in SHARED_SLOTS.get(language, {}).items():
        mine.slot = theirs.slot = re.compile(slot)
        await row(f"{language}, editing {label}", 5)
    mine.slot = theirs.slot = SLOT
    if language == "opencl" and options.episode:
        busy = ours.open("busy.cl", (EXAMPLES / "opencl/gemm.cl").read_text())
        await busy.optimize(device="opencl:cpu", budget=600)
        await ours.progress("timing the original")
        await row("opencl, in an episode", options.edits)
        if (await busy.command("state"))["kernels"][0]["status"] != "running":
            print("the episode ended before the edits did: give fewer --edits")
    await ours.stop()
    await clangd.stop()


async def soak(folder: Path, edits: int) -> None:
    editor, _ = await start(folder)
    typist, sizes = Typist(editor.open("soak.cl", make_file("opencl", LINES))), []
    for number in range(1, edits + 1):
        await typist.edit()
        if number % 10 == 0:
            await asyncio.gather(typist.buffer.lenses(), typist.buffer.inlays(), typist.buffer.actions("int edit"))
        if number % max(edits // 10, 1) == 0:
            sizes.append(f"{megabytes(editor):.1f}")
    print(f"MB after each tenth of {edits:,} edits: {' '.join(sizes)}")
    await editor.stop()


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--clangd", default=shutil.which("clangd-22") or shutil.which("clangd"))
    parser.add_argument("--languages", nargs="*", default=list(LANGUAGES), choices=list(LANGUAGES))
    parser.add_argument("--edits", type=int, default=40)
    parser.add_argument("--soak", type=int, default=10_000)
    parser.add_argument("--no-episode", dest="episode", action="store_false")
    options = parser.parse_args()
    if options.clangd is None:
        sys.exit("clangd is not installed: apt install clangd-22, or give --clangd PATH")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        os.environ["MODELBLASTER_HOME"] = str(folder / "home")
        (folder / "curand_mtgp32_kernel.h").touch()  # clang includes it, and a toolkit may come without cuRAND
        await start_up(folder)
        print(subprocess.check_output([options.clangd, "--version"], text=True).partition("\n")[0])
        print("ms, median (95th percentile)")
        print("| File | Lines | Ours | clangd | clangd, no debounce |\n|---|--:|--:|--:|--:|")
        for language, lines in itertools.product(options.languages, (LINES, 10 * LINES)):
            await latency(folder, language, lines, options)
        if options.soak:
            await soak(folder, options.soak)


if __name__ == "__main__":
    asyncio.run(main())
