"""The plugin in real Neovims. The scenarios are in editors/nvim/test."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SCENARIOS = ROOT / "editors/nvim/test"


@pytest.fixture(params=["0.11", "0.12"])
def play(request, run):
    nvim = ROOT / f".tools/nvim-{request.param}/bin/nvim"
    if not nvim.exists():
        pytest.skip(f"no Neovim {request.param}: scripts/test installs it where there is micromamba")
    return lambda name: run(nvim, "--clean", "-l", SCENARIOS / f"{name}.lua", LUA_PATH=f"{SCENARIOS}/?.lua;;")


def test_a_draft_becomes_an_edit_that_one_undo_takes_back(play):
    play("draft_to_edit")


def test_launches_in_other_files_and_missing_facts(play):
    play("other_files")


def test_file_types_help_and_errors_without_a_server(play):
    play("without_server")


@pytest.mark.parametrize("play", ["0.12"], indirect=True)
def test_the_health_check_finds_the_server_and_a_device(play):
    play("health")
