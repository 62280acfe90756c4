"""Adding and naming hosts, and each way in which that is refused."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from modelblaster.server.settings import load_settings
from modelblaster.targets.device import Device, DeviceKind
from modelblaster.targets.discovery import choose_device, kind_of_id
from modelblaster.targets.errors import LinkLostError
from modelblaster.targets.language import Language
from modelblaster.targets.remote import packages, python, transport
from modelblaster.targets.remote.hosts import Host, hosts_path, read_hosts, store_host
from modelblaster.targets.remote.shell import ssh_arguments
from tests.cli.kernels import SCALE, write
from tests.remote.sshd import URL, make_key

CPU = Device("opencl:0.0", "Far CPU", Language.OPENCL, DeviceKind.CPU)


@pytest.fixture
def lab(own_home):
    host = Host("lab", URL, {"python": "/gone/python"})
    store_host(host := replace(host, devices=(host.adopt(CPU),)))
    return host


@pytest.mark.parametrize(
    "url",
    [
        "far",
        "http://far",
        "ssh://",
        "ssh://-oProxyCommand=x",
        "ssh://-l@far",
        "ssh://a;b",
        "ssh://$(x)@far",
        "ssh://far:0",
    ],
)
def test_a_url_that_could_mean_something_else_is_refused(own_home, cli, monkeypatch, url):
    monkeypatch.setenv("PATH", "")  # so that nothing could connect
    assert cli("devices", "add", "lab", url).is_refusal("ssh://[USER@]HOST[:PORT]")


def test_a_url_becomes_separate_arguments():
    assert ssh_arguments("ssh://me@corp@[::1]:2222/") == ["-l", "me@corp", "-p", "2222", "::1"]
    assert ssh_arguments("ssh://My_Alias") == ["My_Alias"]


@pytest.mark.parametrize("name", ["cuda", "a/b", "a b", "x:0", ""])
def test_a_name_cannot_be_taken_for_another_id(own_home, cli, name):
    assert cli("devices", "add", name, "nowhere://").is_refusal("cannot name a host")


def test_hints_and_workspaces_never_reach_a_host(lab, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", "")
    assert [kind_of_id(each) for each in ("lab", "lab/opencl:0.0", "other")] == [DeviceKind.CPU] * 2 + [None]
    assert cli("check", write("k.cl", SCALE), "--device=lab").status == 0
    assert cli("check", "k.cl", "--device=lab/tpu").is_refusal("use lab, cuda:N")
    assert cli("devices", "add", "lab", "ssh://elsewhere").is_refusal("lab is already ssh://far")
    write("modelblaster.toml", '[devices]\nopencl = "lab"\ncuda = "lab/cuda:0"\n[hosts]\nx = "ssh://far"\n')
    settings = load_settings(tmp_path)
    assert not settings.devices and len(settings.warnings) == 3


def test_the_list_of_hosts_is_not_overwritten_unless_it_is_understood(lab, cli):
    assert read_hosts() == {"lab": lab}
    for text, cause in ((json.dumps({"format": 2}), "a later ModelBlaster"), ("{", "is damaged")):
        hosts_path().write_text(text)
        assert cli("devices", "remove", "lab").is_refusal(cause) and hosts_path().read_text() == text


def test_a_key_that_is_unknown_changed_or_refused_is_not_accepted_or_tried_again(start_sshd, cli, tmp_path):
    sshd = start_sshd()
    make_key(tmp_path / "other")
    for key, cause in ((None, "is not in known_hosts: run `ssh far`"), (tmp_path / "other.pub", "has changed")):
        sshd.trust(key)
        known = (sshd.folder / "known_hosts").read_text()
        assert cli("devices", "add", "lab", URL).is_refusal(cause)
        assert (sshd.folder / "known_hosts").read_text() == known
    sshd.trust(sshd.folder / "host.pub")
    (sshd.folder / "user.pub").write_text((tmp_path / "other.pub").read_text())
    assert cli("devices", "add", "lab", URL).is_refusal("must work without a prompt")
    assert sshd.relay.connections == 3 and not read_hosts() and not sshd.root.exists()


def test_a_host_without_its_python_or_out_of_reach_says_so(start_sshd, lab, cli, monkeypatch):
    sshd = start_sshd()
    monkeypatch.setattr(transport, "PAUSES", (0, 0))
    (sshd.home / ".bashrc").write_text("echo Welcome; printf 'no newline'")
    sshd.fake("it's old", "echo python 3.8 /usr/bin/python3")
    refusal = cli("devices", "add", "old", URL, "--python", "../far-bin/it's old")  # from the home there
    assert refusal.is_refusal("has only Python 3.8") and "apt install python3.11" in refusal.err

    def reason():
        (kernel,) = cli("optimize", write("k.cl", SCALE), "--device=lab", "--json").json["kernels"]
        return kernel["status"] == "failed" and kernel["reason"]

    assert "run `modelblaster devices add lab ssh://far` again" in reason()
    sshd.relay.is_shut, sshd.relay.connections = True, 0
    assert reason().startswith("cannot reach lab") and sshd.relay.connections == 3
    removed = cli("devices", "remove", "lab")
    assert (removed.status, read_hosts()) == (0, {}) and "its files stay there" in removed.err


def test_a_python_without_packages_or_pip_gets_ours_or_the_command_to_run(start_sshd, cli, monkeypatch):
    """One small package stands for them all, and no index is asked."""
    sshd = start_sshd()
    monkeypatch.setattr(packages, "MODULES", {"platformdirs": "platformdirs"})
    monkeypatch.setattr(packages, "PIP_INSTALL", ("-c", "raise SystemExit('ERROR: no index')"))
    monkeypatch.setattr(python, "_WITH_PIP", "false")
    monkeypatch.setattr(python.Python, "needs", property(lambda _: packages.needed(cuda=0)))
    monkeypatch.setattr("modelblaster.targets.remote.server.Server.devices", _one_cpu)
    sshd.fake("bare", f'exec {sys._base_executable} -S "$@"')
    command = ("devices", "add", "lab", URL, "--python", sshd.folder / "far-bin/bare")
    monkeypatch.setattr(python, "_recent_pythons", lambda *_: _ready([str(command[-1])]))

    assert "lacks platformdirs" in cli(*command).err
    made = Path(read_hosts()["lab"].details["python"])
    assert made.is_relative_to(sshd.root) and list(made.parents[1].glob("lib/*/site-packages/platformdirs/api.py"))

    monkeypatch.setattr(python.sysconfig, "get_config_var", lambda _: "another machine's")
    failed = cli(*command)
    assert failed.status == 2 and "pip there: no index; pip here: no index" in failed.err
    assert "run `pip install 'platformdirs>=4'`" in failed.err and made.exists()


def test_hosts_that_share_a_home_keep_their_files_until_the_last_is_removed(start_sshd, cli, monkeypatch):
    sshd = start_sshd()
    monkeypatch.setattr(python, "provide_python", lambda *_: _ready("python3"))
    monkeypatch.setattr("modelblaster.targets.remote.server.Server.devices", _one_cpu)
    assert [cli("devices", "add", *each).status for each in (("one", URL), ("two", f"{URL}/"))] == [0, 0]
    assert cli("devices", "remove", "one").status == 0 and sshd.root.exists()
    assert cli("devices", "remove", "two").status == 0 and not sshd.root.exists()


async def _ready(value):
    return value


async def _one_cpu(_, language):
    return [CPU] * (language is Language.OPENCL)


async def test_a_drop_before_the_episode_has_begun_is_outlived_too(lab, monkeypatch):
    drops = [LinkLostError("it dropped")] * 2

    async def devices(*_):
        if drops:
            raise drops.pop()
        return [CPU]

    monkeypatch.setattr(transport, "PAUSES", (0, 0))
    monkeypatch.setattr("modelblaster.targets.remote.server.Server.devices", devices)
    assert (await choose_device(Language.OPENCL, "lab")).id == "lab/opencl:0.0"
    drops += [LinkLostError("it dropped")] * 4
    with pytest.raises(LinkLostError):
        await choose_device(Language.OPENCL, "lab")
    assert len(drops) == 1


def test_nvrtc_is_no_newer_than_the_host_s_driver():
    assert not [each for each in packages.needed(cuda=0) if "cuda" in each.name]
    cuda = [each for each in packages.needed(cuda=12) if "cuda" in each.name]
    assert len(cuda) == 2 and all("12.9" in each.specifier and "13.0" not in each.specifier for each in cuda)
