"""Offers that were stored by an earlier server. The variants are the rewriter's own, and nothing is run."""

from dataclasses import replace
from pathlib import Path

import pytest

from modelblaster.engine.episode.results import Attempt, Limit, Profile
from modelblaster.engine.verify.results import Comparison
from modelblaster.server.lsp import store
from modelblaster.targets.device import Roofline
from tests.lsp.client import APPLY, PLUGIN, ServerError
from tests.lsp.test_offers import SOURCE, offer_for, read


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("MODELBLASTER_HOME", str(tmp_path / "home"))


def timed(name, **device):
    offer = offer_for(name)
    tries = [("hoist", 1.1, 1, 0), ("unroll", None, 2, 1), ("register-tiles", 3.9, 3, 0)]
    result = replace(
        offer.result,
        seconds=4e-3,
        comparison=Comparison(4e-3, 1e-3, 4.0, (3.9, 4.1)),
        limit=Limit("arithmetic rate", 0.1, 0.4),
        profile=Profile("compute-bound/missed-reuse", Roofline(1e12, 5e12, 1e-6), 1e7, 2e9),
        design=3,
        history=tuple(
            Attempt(each, "builtin", "", "faster" if gain else "wrong", gain, steps=(each,), design=at, parent=parent)
            for each, gain, at, parent in tries
        ),
    )
    return replace(
        offer, result=result, device=replace(offer.device, **device), applied=read(result.text).footprint(name)
    )


async def test_a_stored_offer_is_shown_previewed_and_applied(editor, tmp_path):
    store.save(tmp_path / "k.cu", timed("one"))
    store.save(tmp_path / "k.cu", timed("two", timing="estimated"))
    await editor.start(PLUGIN)
    assert await editor.open("other.cu", SOURCE).offered() == []
    buffer = editor.open("k.cu", "// é😀\n" + SOURCE)
    assert await buffer.offered() == ["one", "two"]
    state = await editor.until(lambda e: e.get("method") == "modelblaster/state" and e["params"]["uri"] == buffer.uri)
    assert state["params"]["summary"] == "2 faster variants"
    assert (await buffer.lenses())[:3] == [("one", "Apply: 4.00x faster"), ("one", "Report"), ("one", "Optimise again")]
    assert "4.00 ms → 1.00 ms" in dict(await buffer.inlays()).values()
    hover = (await buffer.hover("one("))[1]
    assert all(
        each in hover for each in ("compute-bound/missed-reuse", "10% of the device's", "hoist: 1.10x", "unroll: wrong")
    )

    report = await buffer.command("report", kernel="one")
    tree = [(each["id"], each["parent"], each["chosen"]) for each in report["tree"]]
    assert tree == [(0, None, False), (1, 0, False), (2, 1, False), (3, 0, True)]
    points = {each["role"]: (each["intensity"], each["flops"]) for each in report["roofline"]["points"]}
    assert (points["original"], points["chosen"]) == ((200, 5e11), (200, 2e12))
    await buffer.command("showReport", kernel="one")
    assert (tmp_path / "home/cache/reports/one.md").read_text() == report["markdown"]

    await check_estimates_are_labelled(buffer)
    await check_a_refused_edit_is_not_offered(buffer)

    preview = await buffer.command("preview", line=buffer.position(buffer.text.index("real sum"))["line"])
    assert (preview["kernel"], preview["before"]) == ("one", buffer.text)
    assert await buffer.command("apply", offer=preview["offer"]) == {"applied": True}
    assert (buffer.text, await buffer.offered()) == (preview["after"], ["two"])
    assert "1.00 ms" in dict(await buffer.inlays()).values()
    with pytest.raises(ServerError, match="has changed"):
        await buffer.command("apply", offer=preview["offer"])

    await buffer.command("discard", kernel="two")
    assert await buffer.offered() == []
    assert [each.name for each in store.load(tmp_path / "k.cu")] == ["one"]
    editor.events.clear()
    assert await editor.open("k.cu", SOURCE.replace("SCALE 2.0f", "SCALE 3.0f")).offered() == []


async def check_estimates_are_labelled(buffer):
    report = await buffer.command("report", kernel="two")
    shown = [
        [each["message"] for each in await buffer.diagnostics() if each["code"] == "faster-variant"][1].split("\n")[0],
        next(title for name, title in await buffer.lenses() if name == "two"),
        next(label for before, label in await buffer.inlays() if "two(" in before),
        (await buffer.actions("two("))[APPLY]["title"],
        (await buffer.command("state"))["kernels"][1]["message"],
        report["title"],
        report["times"],
    ]
    assert [each for each in shown if "estimated" not in each] == []
    assert "Measured" not in report["markdown"] + (await buffer.hover("two("))[1]
    assert report["interval"] is None


async def check_a_refused_edit_is_not_offered(buffer):
    """The macro is no part of the original, but would capture the variant's barrier."""
    buffer.replace("#define UNUSED 1", "#define __syncthreads()")
    await buffer.until_codes(0, "faster-variant")
    assert APPLY not in await buffer.actions("one(")
    buffer.replace("#define __syncthreads()", "#define UNUSED 2")
    await buffer.until_codes(2, "faster-variant")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data.replace(b"v / 3.0f", b"v / 8.0f"),
        lambda data: data.replace(b'"format": 1', b'"format": 2'),
        lambda data: data[: len(data) // 2],
        lambda data: b"\xff\0",
    ],
    ids=["one digit", "another format", "cut short", "junk"],
)
def test_a_damaged_record_is_passed_over(tmp_path, spoil):
    file, sound = Path("k.cu"), timed("one")
    store.save(file, replace(sound, id="spoilt"))
    (path,) = (tmp_path / "home/offers").iterdir()
    path.write_bytes(spoil(path.read_bytes()))
    store.save(file, sound)
    assert store.load(file) == [sound]


def test_the_store_is_bounded(monkeypatch):
    monkeypatch.setattr(store, "MOST_FILES", 2)
    for number in range(4):
        store.save(Path("k.cu"), replace(timed("one"), id=str(number)))
    assert len(store.load(Path("k.cu"))) == 2
