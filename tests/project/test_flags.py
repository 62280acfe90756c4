"""A file's flags, from `compile_commands.json` and from where its headers are."""

import json

import pytest

from modelblaster.engine.errors import InputError
from modelblaster.server.cli.inputs import open_input
from tests.project.workspaces import ROW_SUM, RUN, lay_out, subject_in

SCALED = '#include "deep/real.h"\n' + ROW_SUM.replace("float", "real").replace("= s;", "= s * SCALE;") + RUN


def database(root, command, file="../src/sum.cu"):
    key = "command" if isinstance(command, str) else "arguments"
    return json.dumps([7, {"file": None}, {"directory": str(root / "build"), "file": file, key: command}])


def flags_of(root, command, path="src/sum.cu", **files):
    files = {path: ROW_SUM, "build/compile_commands.json": database(root, command), **files}
    return [flag.replace(str(root), "") for flag in open_input(lay_out(root, files)).flags]


def test_a_kernel_is_read_and_built_as_its_entry_says(tmp_path, compiles):
    files = {
        "src/sum.cu": SCALED,
        "one/deep/real.h": "typedef float real;\n",
        "two/deep/real.h": "typedef double real;\n",
        "config.h": "#define SCALE (BASE + 1)\n",
        "build/includes.rsp": f'-I"{tmp_path}/two"',
        "build/compile_commands.json": database(
            tmp_path, "nvcc -D BASE=2 --options-file includes.rsp --pre-include ../config.h -c ../src/sum.cu"
        ),
    }
    subject = subject_in(tmp_path, files)
    assert (subject.kernel.params[0].type.bytes, subject.kernel.undefined) == (8, ())
    assert compiles(subject).binary


def test_only_allowed_flags_are_kept(tmp_path):
    command = ["./cc", "-DA=1", '-DB="x y"', "-I/usr/include", "-isystem", "../inc", "-include", "../../x.h", "-ccbin"]
    command += ["./cc", "-Xcompiler", "-DHOST", "-fplugin=./x.so", "--std", "c++20", "@../../flags", "--use_fast_math"]
    assert flags_of(tmp_path, command) == ["-DA=1", "-I/inc", "-std=c++20", "--use_fast_math"]


def test_a_header_takes_the_nearest_sources_flags_and_opencl_none(tmp_path):
    assert flags_of(tmp_path, "nvcc -DA", "src/k/sum.cuh") == ["-DA"]
    assert flags_of(tmp_path, "nvcc -DA", "src/other.cl") == []


def test_settings_and_build_lines_win(tmp_path):
    files = {
        "src/sum.cu": "// @build -DA=3\n" + ROW_SUM + RUN,
        "modelblaster.toml": '[build]\nflags = ["-DA=2", "-DB=2"]\n',
        "build/compile_commands.json": database(tmp_path, "nvcc -DA=1 -DB=1 -DC=1"),
    }
    assert subject_in(tmp_path, files).build_flags == ("-DA=3", "-DB=2", "-DC=1")


@pytest.mark.parametrize("text", ['[{"file": "../src/sum.cu", "command": "nvcc \'-DA"}]', "[{", "{}", "[" * 10**5])
def test_a_broken_database_stops_nothing(tmp_path, text):
    assert flags_of(tmp_path, "", **{"build/compile_commands.json": text}) == []


def test_a_header_is_found_elsewhere_if_only_one_is_nearest(tmp_path):
    files = {
        "a/src/sum.cu": SCALED,
        "a/include/deep/real.h": '#include "more.h"\n',
        "b/deep/real.h": ";",
        "c/more.h": ";",
    }
    assert open_input(lay_out(tmp_path, files)).flags == (f"-I{tmp_path}/a/include", f"-I{tmp_path}/c")
    files = {"src/sum.cu": SCALED + "#include <math.h>\n", "a/deep/real.h": ";", "b/deep/real.h": ";", "c/math.h": ";"}
    assert open_input(lay_out(tmp_path / "other", files)).flags == ()


def test_a_forced_header_must_be_source_in_the_workspace(tmp_path):
    for name, why in (("../x.h", "outside the workspace"), ("secret.txt", "not a source file")):
        with pytest.raises(InputError, match=why):
            subject_in(tmp_path, {"sum.cu": f"// @build -include {name}\n" + ROW_SUM + RUN, "secret.txt": "x"})
