"""The plugin in real Neovims. The scenarios are in editors/nvim/test."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SCENARIOS = ROOT / "editors/nvim/test"

each_version = pytest.mark.parametrize("version", ["0.11", "0.12"])


@pytest.fixture
def play(run):
    def play(version, name, **variables):
        nvim = ROOT / f".tools/nvim-{version}/bin/nvim"
        if not nvim.exists():
            pytest.skip(f"no Neovim {version}: scripts/test installs it where there is micromamba")
        run(nvim, "--clean", "-l", SCENARIOS / f"{name}.lua", LUA_PATH=f"{SCENARIOS}/?.lua;;", **variables)

    return play


def test_a_draft_becomes_an_edit_that_one_undo_takes_back_and_a_restart_keeps(play):
    play("0.12", "draft_to_edit")
    play("0.11", "draft_to_edit", IS_OPTIMISED="1")


@each_version
def test_launches_in_other_files_and_missing_facts(play, version):
    play(version, "other_files")


@each_version
def test_file_types_help_and_errors_without_a_server(play, version):
    play(version, "without_server")


@each_version
def test_a_model_gets_lenses_and_other_python_no_server(play, version):
    play(version, "model")


def test_the_health_check_finds_the_server_and_a_device(play):
    play("0.12", "health")
