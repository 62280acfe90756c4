"""However a file was saved, it gets the same hints and the same edit, in its own encoding and layout."""

import codecs

import pytest

from modelblaster.engine.syntax.source import read_source
from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.language import Language
from tests.project.workspaces import GPU, ROW_SUM, RUN, scheduled, subject_in

HEADER = "// Größe\n#define SCALE 2\n"
SUM = '#include "défs.h"\n// Somme à gauche\n// @workload rows=64 cols=512\n'
FILES = {
    "k.cu": (SUM + ROW_SUM.replace("= s;", "= s * SCALE;") + RUN, "share-rows", GPU),
    "k.cl": (
        SUM + "__kernel void k(__global const float *in, __global float *out, int rows, int cols)\n{\n"
        "    int r = get_global_id(0);\n    if (r >= rows) return;\n    out[r] = 0;\n"
        "    for (int c = 0; c < cols; c++)\n        out[r] += SCALE * in[r * cols + c];\n}\n",
        "register-accumulator",
        Device("opencl:0.0", "A GPU", Language.OPENCL, DeviceKind.GPU),
    ),
}
SAVED = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "BOM": lambda text: codecs.BOM_UTF8 + text.encode(),
    "Latin-1": lambda text: text.encode("latin-1"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "three slashes": lambda text: text.replace("// @", "/// @").encode(),
    "no underscores": lambda text: text.replace("__kernel", "kernel").replace("__global ", "global ").encode(),
}


def outcome(root, name, save, cli):
    text, technique, device = FILES[name.lower().replace("opencl", "cl").removesuffix("h")]
    files = {f"mes noyaux é/{name}": save(text), "mes noyaux é/défs.h": save(HEADER)}
    subject, path = subject_in(root, files), root / next(iter(files))
    hints = [(each["rule"], each["line"]) for each in cli("check", path, "--json").json["files"][0]["hints"]]
    return hints, subject.cases[0].scalars, read_source(path).encode(scheduled(subject, technique, device).unit.text)


@pytest.mark.parametrize(
    ("name", "forms"), [("k.cu", ["tabs", "UTF-16"]), ("k.cuh", ["Latin-1"]), ("k.CL", SAVED), ("k.opencl", ["CRLF"])]
)
def test_the_edit_is_the_clean_files_as_it_would_be_saved(tmp_path, cli, name, forms):
    hints, scalars, edit = outcome(tmp_path / "clean", name, str.encode, cli)
    assert hints
    for form, save in ((each, SAVED[each]) for each in forms):
        assert outcome(tmp_path / form, name, save, cli) == (hints, scalars, save(edit.decode())), form


def test_an_edit_follows_clang_format_and_leaves_other_lines(tmp_path):
    config = "BasedOnStyle: Google\nColumnLimit: 70\nBreakBeforeBraces: Allman\nDerivePointerAlignment: false\n"
    ragged = "static   int  *untouched( int a ) {return 0;}\n"
    first = "typedef float real;\n" + (ROW_SUM + RUN).replace("float", "real")
    second = ROW_SUM.replace("row_sum", "again").replace("float", "real")
    files = {"k.cu": ragged + first + second, ".clang-format": config}
    text = scheduled(subject_in(tmp_path, files), "share-rows").unit.text
    assert text.startswith(ragged)
    assert text.endswith(second)
    written = set(text.splitlines()) - set(files["k.cu"].splitlines())
    assert max(map(len, written)) <= 70
    assert "copy_aligned(T* to," in text
    assert "    {" in written  # braces as the project has them, and indentation as the file has it
    again = scheduled(subject_in(tmp_path, {**files, "k.cu": text}, index=1), "share-rows").unit.text
    assert again.count("void copy_aligned") == 1
    assert "// A faster again that needs its own launch:\n" in again


def test_a_broken_clang_format_stops_no_edit(tmp_path):
    plain = scheduled(subject_in(tmp_path / "a", {"k.cu": ROW_SUM + RUN}), "share-rows").unit.text
    files = {"k.cu": ROW_SUM + RUN, ".clang-format": "ColumnLimit: [many\n"}
    assert scheduled(subject_in(tmp_path / "b", files), "share-rows").unit.text == plain
