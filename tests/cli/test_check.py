import subprocess
import sys

import pytest

from tests.cli.kernels import ROOT, SCALE, write

GEMV = (ROOT / "examples/opencl/gemv.cl").read_text()
QUIET = SCALE.replace("0.7", "0.7f")


def rules(ran):
    return {hint["rule"] for file in ran.json["files"] for hint in file["hints"]}


def test_json_has_each_hint_with_its_line(cli):
    ran = cli("check", write("scale.cl", SCALE), "--json")
    (file,) = ran.json["files"]
    (hint,) = file["hints"]
    assert (ran.status, ran.json["schema"], file["file"], file["kernels"]) == (0, 1, "scale.cl", ["scale"])
    assert (hint["rule"], hint["kernel"], hint["line"], hint["severity"]) == (
        "accidental-double",
        "scale",
        7,
        "warning",
    )


def test_a_folder_lists_quiet_files_and_survives_bad_ones(cli):
    for name, content in {
        "src/quiet.cl": QUIET,
        "src/deep/binary.cu": b"\0\1",
        "src/host.c": "int main() {}",
        "src/.git/old.cl": SCALE,
        "elsewhere.cl": SCALE,
    }.items():
        write(name, content)
    write("src/x", "").with_name("link.cl").symlink_to("../elsewhere.cl")
    ran = cli("check", "src", "--json")
    assert [(file["file"], file["kernels"]) for file in ran.json["files"]] == [
        ("src/quiet.cl", ["scale"]),
        ("src/deep/binary.cu", []),
    ]
    assert (ran.status, ran.err.count("\n"), "binary file" in ran.err) == (0, 1, True)
    assert "src/quiet.cl: no hints for scale" in cli("check", "src").out


def test_a_bad_file_that_is_named_is_an_error_and_stops_no_other(cli):
    ran = cli("check", write("binary.cl", b"\0"), write("scale.cl", SCALE))
    assert (ran.status, ran.err.count("\n"), "accidental-double" in ran.out) == (2, 1, True)


def test_an_empty_file_only_has_no_kernel(cli):
    ran = cli("check", write("empty.cl", ""))
    assert (ran.status, ran.out, ran.err) == (0, "empty.cl: no complete kernel\n", "")


def test_bad_settings_stop_a_search_but_not_the_hints(cli):
    write("modelblaster.toml", '[build]\nflags = ["-ccbin=./theirs"]\n')
    ran = cli("check", write("scale.cl", SCALE))
    assert (ran.status, "accidental-double" in ran.out, "that file is ignored" in ran.err) == (0, True, True)
    assert cli("optimize", "scale.cl").is_refusal("`-ccbin=./theirs` is not allowed")


def test_a_malformed_annotation_is_mentioned_and_the_hints_still_come(cli):
    ran = cli("check", write("scale.cl", SCALE.replace("n=4096", "n=")))
    assert (ran.status, "accidental-double" in ran.out, "scale.cl: line 2: @workload" in ran.err) == (0, True, True)


def test_opencl_is_for_a_gpu_unless_a_device_is_configured(cli, home):
    write("gemv.cl", GEMV)
    assert "strided-global-access" in rules(cli("check", "gemv.cl", "--json"))
    write(home / "config.toml", '[devices]\nopencl = "opencl:cpu"\n')
    assert "strided-global-access" not in rules(cli("check", "gemv.cl", "--json"))
    assert "strided-global-access" in rules(cli("check", "gemv.cl", "--json", "--device", "opencl:gpu"))


def test_workspace_flags_reach_the_reader(cli):
    write("modelblaster.toml", '[build]\nflags = ["-DWANTED"]\n')
    path = write("src/scale.cl", f"#ifdef WANTED\n{SCALE}#endif\n")
    assert cli("check", path, "--json").json["files"][0]["kernels"] == ["scale"]


def test_it_needs_no_home(cli, monkeypatch):
    monkeypatch.setenv("MODELBLASTER_HOME", str(write("a-file", "").absolute() / "home"))
    ran = cli("check", write("scale.cl", SCALE))
    assert (ran.status, ran.err, "accidental-double" in ran.out) == (0, "", True)


def test_a_file_name_is_neither_markup_nor_a_terminal_command(cli):
    ran = cli("check", write("[bold red]:smile:\x1b[2J.cl", SCALE))
    assert "[bold red]:smile:\\x1b[2J.cl:7:" in ran.out
    assert "\x1b" not in ran.out + cli("check", "gone\x1b[2J.cl").err


def test_it_loads_nothing_heavy(tmp_path):
    script = "import sys\nfrom modelblaster.server.cli.main import main\nmain(sys.argv[1:])\nprint(*sys.modules)"
    command = [sys.executable, "-P", "-c", script, "check", "--json", write(tmp_path / "scale.cl", SCALE)]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert '"accidental-double",' in loaded
    assert not {"numpy", "pyopencl", "pygls", "aiosqlite", "rich", "pydantic"} & set(loaded)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "COMMAND"),
        ("tune x.py", "invalid choice"),
        ("check", "PATH"),
        ("check missing.cl", "missing.cl: No such file"),
        ("check scale.cl --kernel other", "no kernel `other`"),
        ("optimize scale.cl --kernel other", "it has scale"),
        ("optimize scale.cl --budget nan", "seconds above 0"),
        ("optimize scale.cl --device toaster", "unknown device"),
        ("optimize scale.cl --out x.cl --in-place", "not allowed with"),
        ("optimize scale.cl --out nowhere/x.cl", "cannot write nowhere/x.cl"),
        ("optimize scale.cl --out .", "it is a folder"),
        ("optimize empty.cl", "is empty"),
        ("optimize binary.cl", "binary file"),
        ("optimize cut.cl --json", "no complete kernel"),
        ("optimize malformed.cl", "malformed.cl: line 2: @workload"),
        ("optimize huge.cl", "the limit is 16 GiB"),
        ("verify scale.cl other.cu", "one language"),
        ("kb import scale.cl", "scale.cl"),
    ],
)
def test_bad_input_gets_one_line(cli, words, cause):
    write("scale.cl", SCALE)
    write("empty.cl", "")
    write("binary.cl", bytes(range(256)))
    write("cut.cl", SCALE[:-9])
    write("malformed.cl", SCALE.replace("x[n]", "x[n"))
    write("huge.cl", SCALE.replace("x[n]", "x[n*n*n]"))
    write("other.cu", "__global__ void scale() {}")
    ran = cli(*words.split())
    assert ran.is_refusal(cause), ran
