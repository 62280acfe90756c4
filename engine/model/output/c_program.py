"""Writes a program as C that builds for a RISC-V board: model.c and its header, a main and a Makefile."""

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from modelblaster.engine.ir.build import fresh_name
from modelblaster.engine.model.graph import Argument, Node, Ref, Symbol, refs_in
from modelblaster.engine.model.output.c_program_stages import ALIGNMENT, Stage, place, stages_of
from modelblaster.engine.model.program import Call, Launch, Program, dense_strides
from modelblaster.targets.device import Device
from modelblaster.targets.rvv.cores import EXTENSIONS
from modelblaster.targets.rvv.toolchain import TRIPLE, llvm_labelled

MANIFEST = "stages.json"  # runtime/rvv.py is the other side

_WIDTH = 120
_TYPES = {  # as C spells it, and its bytes
    "float16": ("_Float16", 2),
    "float32": ("float", 4),
    "float64": ("double", 8),
    "bool": ("uint8_t", 1),
    **{f"{sign}int{bits}": (f"{sign}int{bits}_t", bits // 8) for sign in ("", "u") for bits in (8, 16, 32, 64)},
}
# The keywords of C and C++, since either may include the header, and the macros that main.c sees.
_RESERVED = """alignas alignof and asm auto bool break case catch char class compl const constexpr continue default
delete do double else enum explicit export extern false float for friend goto if inline int long mutable namespace new
not nullptr operator or private protected public register restrict return short signed sizeof static struct switch
template this throw true try typedef typename typeof union unsigned using virtual void volatile while xor
errno linux unix stdin stdout stderr EOF NULL t arena"""

_MAKEFILE = """\
# `make` builds the program for RISC-V Linux, on the board or on another machine. `./model DIRECTORY` runs it there.
CC = {compiler}
CFLAGS = {flags}
LDFLAGS = -static -fuse-ld=lld

model: main.o model.o {objects}
\t$(CC) $(CFLAGS) $(LDFLAGS) $^ -lm -o $@

main.o model.o: model.h

clean:
\trm -f model *.o kernels/*.o
.PHONY: clean
"""


def write_c_program(folder: Path, program: Program, device: Device, reuse_buffers: bool) -> None:
    """All but the kernels, which belong in `folder/kernels`."""
    text = _Text(program, reuse_buffers)
    march = "_".join(["rv64gcv", *(each for each in EXTENSIONS if each in device.features)])
    flags = [f"--target={TRIPLE}", f"-march={march}", "-O3"]
    compiler = _command_name(llvm_labelled(device.compiler).clang)
    objects = " ".join(f"kernels/{each}.o" for each in text.kernels)
    manifest = {
        "device": device.id,
        "vlen": 8 * device.vector_bytes,
        "compiler": compiler,
        "flags": flags,
        "kernels": text.kernels,
        "tensors": {name: {"file": text.file(name), **asdict(program.storages[name])} for name in text.shared},
        "stages": {each.name: {"takes": each.takes, "gives": each.gives} for each in text.stages},
        "steps": [[each.kernel, dict(each.sizes)] if isinstance(each, Launch) else None for each in program.steps],
    }
    files = {
        "model.h": "\n".join(text.header()),
        "model.c": "\n".join(text.source()),
        "main.c": Path(__file__).with_name("c_program_main.c").read_text().replace("// STAGES\n", text.main()),
        "Makefile": _MAKEFILE.format(compiler=compiler, flags=" ".join(flags), objects=objects),
        MANIFEST: json.dumps(manifest, indent=1) + "\n",
    }
    for name, content in files.items():
        (folder / name).write_text(content, encoding="utf-8")


def _command_name(clang: str) -> str:
    """A name on the PATH means the same on another machine."""
    names = (*(f"clang-{major}" for major in re.findall(r"(?:llvm|clang)-(\d+)", clang)), "clang")
    return next((each for each in names if (at := shutil.which(each)) and Path(at).samefile(clang)), clang)


class _Text:
    def __init__(self, program: Program, reuse_buffers: bool) -> None:
        self._program = program
        self._setup, self._steps = stages_of(program)
        self.stages = [each for each in (*self._setup, *self._steps) if isinstance(each, Stage)]
        self.kernels = list(dict.fromkeys(each.kernel for stage in self.stages for each in stage.launches))
        self.shared = list(dict.fromkeys(name for each in self.stages for name in (*each.takes, *each.gives)))
        storages = [*self.shared, *(name for each in self.stages for name in each.own)]
        self._names = _identifiers(program, storages)
        sizes = {name: program.storages[name].size * _TYPES[program.storages[name].dtype][1] for name in self._names}
        self._places = {each.name: place(each, sizes, reuse_buffers) for each in self.stages}

    def file(self, storage: str) -> str:
        return f"{self._names[storage]}.bin"

    def header(self) -> Iterator[str]:
        arena = max((size for _, size in self._places.values()), default=0)
        yield "// The model, for the shapes below and any VLEN. It keeps no state and allocates nothing."
        yield '#ifndef MODEL_H\n#define MODEL_H\n\n#include <stdint.h>\n\n#ifdef __cplusplus\nextern "C" {\n#endif\n'
        yield f"// Working memory for a call, best aligned to {ALIGNMENT} bytes. Nothing is kept in it between calls."
        yield f"#define MODEL_ARENA_BYTES {arena}\n"
        yield "// The caller's memory. Each is dense and row-major, and none that is written may overlap another."
        yield "struct model_tensors {"
        sources = {each.name: f"{each.role} {each.path}".strip() for each in self._program.sources}
        made = (name for part in self._setup if isinstance(part, Stage) for name in part.gives)
        notes = {**dict.fromkeys(made, "filled by the set-up, and kept between calls"), **sources}
        fields = {
            name: f"{'const ' * (name in sources)}{self._type(name)} *{self._names[name]};" for name in self.shared
        }
        width = max(map(len, fields.values()), default=0)
        for name, field in fields.items():
            yield f"    {field:{width}}  // {self._shape(name)}" + _one_line(
                f", {notes[name]}" if name in notes else ""
            )
        yield "};\n"
        for parts, when in ((self._setup, "Once, and again when a weight changes"), (self._steps, "For each input")):
            yield from [f"// {when}{', in this order' * (len(parts) > 1)}."] * bool(parts)
            yield from map(self._declaration, parts)
            yield from [""] * bool(parts)
        yield _one_line(f"// The model's results, in order: {', '.join(map(self._value, self._program.outputs))}.")
        for source, value in self._program.updates:
            yield f"// After a call, the caller copies {self._view(value)} to {_one_line(sources[source])}."
        yield "\n#ifdef __cplusplus\n}\n#endif\n#endif\n"

    def source(self) -> Iterator[str]:
        yield '// The order of the kernels, and where the tensors between them lie.\n#include "model.h"\n'
        for name in self.kernels:
            found = re.search(rf"^void\s+{name}\s*\(([^)]*)\)", self._program.kernels[name].text, re.MULTILINE)
            assert found, f"{name} is not in its file"
            yield _wrapped(f"void {name}(", [" ".join(each.split()) for each in found[1].split(",")])
        for stage in self.stages:
            offsets, _ = self._places[stage.name]
            yield f"\n{_signature(stage)}\n{{"
            for name in stage.own:
                of = f"{self._type(name)} *"
                yield f"    {of}{self._names[name]} = ({of})((char *)arena + {offsets[name]});  // {self._shape(name)}"
            yield "" if offsets else "    (void)arena;"
            for launch in stage.launches:
                buffers = [
                    f"{'t->' * (each not in offsets)}{self._names[each]}" for each in launch.reads + launch.writes
                ]
                yield f"    // {_summary(launch.nodes)}"
                yield _wrapped(f"    {launch.kernel}(", [*buffers, *(f"/*{n}*/ {size}" for n, size in launch.sizes)])
            yield "}"
        yield ""

    def main(self) -> str:
        lines = [line for stage in self.stages for line in self._runner(stage)]
        is_whole = len(self.stages) == len(self._setup) + len(self._steps)
        names = " | ".join(each.name for each in self.stages)
        usage = f"model DIRECTORY [{names}]" if is_whole else f"model DIRECTORY ({names})"
        lines += ["int main(int argc, char **argv)", "{", "    int ran = 0;", "    directory = argv[argc > 0];"]
        lines += ["    // What comes between the stages is not in C, so each is run by its name."] * (not is_whole)
        for stage in self.stages:
            wanted = f'argc == 3 && !strcmp(argv[2], "{stage.name}")'
            lines.append(f"    if ({f'argc == 2 || ({wanted})' if is_whole else wanted}) run_{stage.name}(), ran = 1;")
        return "\n".join([*lines, f'    if (!ran) fail("usage", "{usage}");', "    return 0;", "}", ""])

    def _runner(self, stage: Stage) -> Iterator[str]:
        def size(name: str) -> str:
            return f"{self._program.storages[name].size} * sizeof({self._type(name)})"

        yield f"static void run_{stage.name}(void)\n{{\n    struct model_tensors t = {{"
        for name in dict.fromkeys(stage.takes + stage.gives):
            start = f'load("{self.file(name)}", ' if name in stage.takes else "fresh("
            yield f"        .{self._names[name]} = {start}{size(name)}),"
        yield f'    }};\n    timed("{stage.name}", model_{stage.name}, &t);'
        yield from (f'    save("{self.file(name)}", t.{self._names[name]}, {size(name)});' for name in stage.gives)
        yield "}\n"

    def _declaration(self, part: Stage | Call) -> str:
        if isinstance(part, Stage):
            return f"{_signature(part)};"
        results = ", ".join(self._names.get(each, each) for each in part.node.results if each)
        arguments = ", ".join(f"{name}={self._value(each)}" for name, each in part.node.args.items())
        return _one_line(f"// Not in C, and left to the caller: {results} = {part.node.op}({arguments})")

    def _value(self, argument: Argument) -> str:
        if isinstance(argument, tuple):
            return f"({', '.join(map(self._value, argument))})"
        if isinstance(argument, Ref):
            return self._view(argument.name)
        return argument.name if isinstance(argument, Symbol) else repr(argument)

    def _type(self, storage: str) -> str:
        return _TYPES[self._program.storages[storage].dtype][0]

    def _shape(self, storage: str) -> str:
        """As it lies in memory."""
        own = self._program.storages[storage]
        return "".join(f"[{own.shape[each]}]" for each in own.order) or "[1]"

    def _view(self, tensor: str) -> str:
        view = self._program.views[tensor]
        name, storage = self._names.get(view.storage, view.storage), self._program.storages[view.storage]
        if (view.shape, view.strides, view.offset) == (storage.shape, dense_strides(storage.shape), 0):
            return name
        return f"{name} + {view.offset} with shape {list(view.shape)} and strides {list(view.strides)}"


def _identifiers(program: Program, storages: Sequence[str]) -> dict[str, str]:
    """The model's own names for its inputs and weights, as `layers_0_weight`, and `output` for what it returns."""
    results = [program.views[each].storage for each in refs_in(program.outputs)]
    wanted = {name: f"output_{at}" if len(results) > 1 else "output" for at, name in enumerate(results)}
    wanted |= {each.name: each.path or each.name for each in program.sources}
    names, taken = dict[str, str](), {*_RESERVED.split(), *program.kernels}
    for storage in storages:
        word = re.sub(r"[^A-Za-z0-9]+", "_", wanted.get(storage, storage)).strip("_")
        names[storage] = fresh_name(word if word[:1].isalpha() else f"tensor_{word}", taken)
        taken.add(names[storage])
    return names


def _signature(stage: Stage) -> str:
    return f"void model_{stage.name}(const struct model_tensors *t, void *arena)"


def _summary(nodes: Sequence[Node]) -> str:
    """As in "features.0: conv2d, relu"."""
    module = next((each.module for each in nodes if each.module), "")
    return _one_line(f"{module}: " * bool(module) + ", ".join(dict.fromkeys(e.origin or e.kind for e in nodes)))


def _one_line(text: str) -> str:
    """A module's name is any string, and must not end its comment or continue it."""
    return re.sub(r"[\\\r\n]|\?\?", " ", text)


def _wrapped(head: str, arguments: Sequence[str]) -> str:
    lines = [head]
    for number, each in enumerate(arguments):
        if number and len(lines[-1]) + len(each) + 2 > _WIDTH:
            lines[-1] = lines[-1].rstrip()
            lines.append(" " * min(len(head), 40))
        lines[-1] += each + ", " * (number < len(arguments) - 1)
    return "\n".join(lines) + ");"
