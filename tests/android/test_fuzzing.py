"""Damaged requests, to a runner built with the address and undefined-behaviour sanitizers.

`FUZZ_REQUESTS=500000` makes it a long run.
"""

import json
import os
import random
import subprocess
from collections import Counter
from dataclasses import asdict

import pytest

from modelblaster.targets.android.building import compiler_arguments
from modelblaster.targets.generator import Distribution, recipe
from modelblaster.targets.protocol import LENGTHS

SOURCE = {"text": "idle é😀\udc80", "entries": ["idle"], "flags": ["-DN=1"], "headers": [["../a/b.h", "x"]]}
ARGUMENTS = [{"buffer": 1}, {"image": 2, "scalar": "f32", "lanes": 4}, {"value": "0123456789abcdef"}, {"local": 8}]
PLANS = [[{"key": "k", "entry": "idle", "arguments": [each], "grid": [4, 2], "block": [2, 1]}] for each in ARGUMENTS]
RECIPE = asdict(recipe("f16", Distribution(octaves=9, specials=(1.0,), rate=0.5), 0))
REQUESTS = [
    {"op": "open", "device": {"name": "QUALCOMM Adreno(TM) 650", "driver": "Compiler E031"}},
    {"op": "load", "key": "k", "source": SOURCE},
    *({"op": "allocate", "id": id, "size": 100, "guard": 16} for id in (1, 2)),
    {"op": "devices", "language": "opencl"},
    {"op": "compile", "source": SOURCE},
    {"op": "fill", "id": 1, "recipe": RECIPE},
    {"op": "write", "id": 2, "start": -16},
    {"op": "write pieces", "id": 1, "start": -3, "pieces": [{"size": 9, "sent": 7}, {"size": 64, "recipe": RECIPE}]},
    {"op": "read", "id": 1, "start": 90, "size": 26},
    {"op": "digest", "id": 2},
    *({"op": "run", "plans": [plan], "restore": [{"target": 1, "source": 2}], "flush": False} for plan in PLANS),
    {"op": "free", "ids": [2]},
    {"op": "unload", "key": "k"},
]
ODD_VALUES = [
    None,
    True,
    0,
    1,
    -1,
    127,
    -17,
    2**31,
    2**63 - 1,
    -(2**63),
    2**64 - 1,
    2**64,
    1e308,
    0.5,
    "",
    "\0",
    [],
    {},
]
ODD_TEXT = [
    b'"',
    b"\\",
    b"\\u",
    b"\\ud83d",
    b"\\ud83d\\u",
    b"[" * 500,
    b"{",
    b",",
    b":",
    b"-",
    b"1e999",
    b"\0",
    b"\xf4",
]


def altered(value, rng):
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return value * 5 if isinstance(value, list) and rng.random() < 0.5 else rng.choice(ODD_VALUES)
    copy, key = value.copy(), rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy[key] = altered(value[key], rng)
    return copy


def damaged(rng):
    request = rng.choice(REQUESTS)
    if rng.random() < 0.6:
        return json.dumps(altered(request, rng) if rng.random() < 0.7 else request).encode()
    text = json.dumps(request).encode()
    at = rng.randrange(len(text))
    return text[:at] + rng.choice([b"", *ODD_TEXT]) + text[rng.choice([at, at + 1, at + 9, len(text)]) :]


@pytest.fixture(scope="module")
def start(tmp_path_factory, vendor):
    folder = tmp_path_factory.mktemp("fuzzing")
    flags = ["-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    subprocess.run(["cc", *compiler_arguments(folder / "runner"), *flags], check=True)
    (folder / "libOpenCL.so").symlink_to(vendor)
    settings = {"LD_LIBRARY_PATH": str(folder), "TMPDIR": str(folder), "ASAN_OPTIONS": "detect_leaks=0"}
    return lambda: subprocess.Popen([folder / "runner"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=settings)


def test_damaged_requests_and_frames_do_no_harm(start):
    rng, errors = random.Random(0), Counter()
    sound = [json.dumps(each).encode() for each in REQUESTS]
    with start() as runner:
        for text in (*sound, *(damaged(rng) for _ in range(int(os.environ.get("FUZZ_REQUESTS", 3000))))):
            payload = rng.randbytes(rng.choice([0, 7, 7, 200]))
            runner.stdin.write(LENGTHS.pack(len(text), len(payload)) + text + payload)
            runner.stdin.flush()
            lengths = runner.stdout.read(LENGTHS.size)
            assert lengths, text
            text_size, payload_size = LENGTHS.unpack(lengths)
            errors[json.loads(runner.stdout.read(text_size).decode()).get("error")] += 1
            runner.stdout.read(payload_size)
    assert errors.keys() >= {None, "device", "launch", "build", "memory"}
    assert errors[None] > errors.total() / 10
    for frame in (LENGTHS.pack(2**32 - 1, 0), LENGTHS.pack(2, 2**64 - 1), b"ls -l /data/local/tmp\n"):
        with start() as runner:
            runner.stdin.write(frame)
            runner.stdin.flush()
            assert (runner.stdout.read(), runner.wait()) == (b"", 70)
