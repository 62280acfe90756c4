"""Evaluations and bytes of an episode over SSH, beside the same episode run locally. Run: python -m bench.remote

The host is this machine, behind an sshd and a relay on loopback, so the device is the same on every link.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tests.remote.sshd import URL, Sshd

EXAMPLES = Path(__file__).parents[1] / "examples"
COMMAND = "import sys; from modelblaster.server.cli.main import main; sys.exit(main())"
LINKS = {  # the seconds of a round trip, and bytes a second each way
    "local": None,
    "loopback": (0.0, float("inf")),
    "40ms-20Mbit": (0.04, 20e6 / 8),
    "200ms-1Mbit": (0.2, 1e6 / 8),
}


@dataclass
class Tally:
    episodes: int = 0
    evaluations: int = 0
    seconds: float = 0.0
    bytes: int = 0
    connections: int = 0

    @property
    def rate(self) -> float:
        """Evaluations a second: an episode ends before its budget if it has nothing left to try."""
        return self.evaluations / self.seconds


def modelblaster(sshd: Sshd, *words: object) -> dict:
    environment = os.environ | {"PATH": sshd.path, "MODELBLASTER_HOME": str(sshd.folder / "home")}
    command = [sys.executable, "-P", "-c", COMMAND, *map(str, words), "--json"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr + done.stdout)
    return json.loads(done.stdout)


def episode(sshd: Sshd, file: Path, link: str, options: list[object], tally: Tally) -> None:
    """Each starts from the shipped experience alone."""
    for stored in (sshd.folder / "home").glob("knowledge.sqlite*"):
        stored.unlink()
    relay = sshd.relay
    relay.round_trip, relay.bytes_a_second = LINKS[link] or LINKS["loopback"]
    relay.bytes = relay.connections = 0
    started = time.monotonic()
    (kernel,) = modelblaster(sshd, "optimize", file, *options, *["--device=far"] * bool(LINKS[link]))["kernels"]
    seconds, evaluations = time.monotonic() - started, len(kernel["history"])
    print(f"{file.name} {link}: {evaluations} in {seconds:.1f} s, {kernel['speedup'] or 1:.1f}x", file=sys.stderr)
    tally.episodes += 1
    tally.evaluations += evaluations
    tally.seconds += seconds
    tally.bytes += relay.bytes
    tally.connections += relay.connections


def show(tallies: dict[str, Tally]) -> None:
    print("| Link | Evaluations | Seconds in all | Of the local rate | kB an evaluation | Connections an episode |")
    print("|---|---|---|---|---|---|")
    for link, each in tallies.items():
        share = f"{each.rate / tallies['local'].rate:.0%}" if "local" in tallies else ""
        traffic = f"{each.bytes / 1e3 / each.evaluations:.1f} | {each.connections / each.episodes:g}"
        print(f"| {link} | {each.evaluations} | {each.seconds:.0f} | {share} | {traffic} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="each with one kernel (default: three of the examples)")
    parser.add_argument("--budget", type=float, default=30)
    parser.add_argument("--links", nargs="+", choices=LINKS)
    parser.add_argument("--board", action="store_true", help="qemu stands in for one, so only the bytes mean anything")
    arguments = parser.parse_args()
    folder, suffix = ("rvv", "c") if arguments.board else ("opencl", "cl")
    files = arguments.files or [EXAMPLES / folder / f"{name}.{suffix}" for name in ("gemm", "softmax", "transpose")]
    tallies = {link: Tally() for link in arguments.links or (["loopback"] if arguments.board else LINKS)}
    with tempfile.TemporaryDirectory() as name:
        sshd = Sshd(Path(name), board=arguments.board)
        try:
            modelblaster(sshd, "devices", "add", "far", URL, *[f"--python={sys.executable}"] * (not arguments.board))
            modelblaster(sshd, "optimize", files[0], "--device=far", "--budget=0.1")  # measures the device's limits
            for file in files:
                for link, tally in tallies.items():
                    episode(sshd, file, link, ["--budget", arguments.budget, "--seed=1"], tally)
        finally:
            sshd.close()
    show(tallies)


if __name__ == "__main__":
    main()
