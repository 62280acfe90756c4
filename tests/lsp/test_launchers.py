"""Offers that edit launches in other files."""

import shutil
import subprocess

import pytest

from modelblaster.server.lsp import store
from tests.lsp.client import APPLY, PLUGIN, ServerError
from tests.lsp.launched import BINDING, FILES, HOST, offer_in, read
from tests.project.workspaces import RUN, lay_out
from tests.targets.kernels import device_or_skip

OFFER, TORN = "faster-variant", "half-applied"
PROGRAM = f"""#include "sum.cuh"
{RUN}
int main()
{{
    const int m = 301, n = 1003;
    float *a, *b;
    cudaMallocManaged(&a, m * n * sizeof(float));
    cudaMallocManaged(&b, m * sizeof(float));
    for (int i = 0; i < m * n; i++) a[i] = i / n;
    run(a, b, m, n);
    if (cudaDeviceSynchronize()) return 2;
    for (int r = 0; r < m; r++)
        if (b[r] != r * n) return 1;
}}
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("MODELBLASTER_HOME", str(tmp_path / ".home"))


def test_the_edit_follows_other_files_and_stops_at_any_change_to_a_launch(tmp_path):
    path, offer = offer_in(tmp_path)
    main, new = tmp_path / "main.cu", tmp_path / "new.cu"

    def others(opened):
        edit = offer.replayed(read(path), opened).edit
        return edit and {each.path.name: each.after for each in edit.others}

    verified = others({})
    assert set(verified) == {"main.cu", "ops.cu"}
    assert others({main: "int more;\n" + HOST}) == verified | {"main.cu": "int more;\n" + verified["main.cu"]}
    assert others({new: '#include "sum.cuh"\n'}) == verified
    for text in (
        HOST.replace("m, n);", "m, n - 1);"),
        HOST.replace("= THREADS", "= 32"),
        HOST + "auto p = row_sum;",
        "\n",
    ):
        assert others({main: text}) is None
    assert others({new: '#include "sum.cuh"\n' + RUN}) is None
    (tmp_path / "sizes.h").write_text("#define THREADS 128\n")
    assert others({}) is None


def test_offers_for_two_kernels_that_one_file_launches_both_apply(tmp_path):
    second = "    row_max<<<(m + 31) / 32, 32>>>(a, b, m, n);\n}"
    kernels = FILES["sum.cuh"] + FILES["sum.cuh"].replace("row_sum", "row_max").replace("s +=", "s *=")
    files = FILES | {"sum.cuh": kernels, "main.cu": HOST.replace("}", second)}
    for path, offer in [offer_in(tmp_path, files=files, name=name) for name in ("row_sum", "row_max")]:
        edit = offer.replayed(read(path), {}).edit
        lay_out(tmp_path, {path: edit.text} | {each.path: each.after for each in edit.others})
    assert (tmp_path / "main.cu").read_text().count("<<<m, ") == 2


def test_a_workload_may_set_a_variable_of_a_launch_in_another_file(tmp_path):
    host = HOST.replace("int threads = THREADS;", 'int threads = atoi(getenv("T"));')
    files = {"sum.cuh": FILES["sum.cuh"].replace("rows=", "threads=64 rows="), "main.cu": host}
    assert read(lay_out(tmp_path, files)).faults == []
    assert read(lay_out(tmp_path, files | {"main.cu": "\n"})).faults


async def test_a_stored_offer_is_one_edit_to_all_its_files(editor, tmp_path):
    path, offer = offer_in(tmp_path)
    store.save(path, offer)
    await editor.start(PLUGIN)
    kernel = editor.open(path, FILES["sum.cuh"])
    assert await kernel.offered() == ["row_sum"]
    action = (await kernel.actions("row_sum"))[APPLY]
    assert action["title"] == "Apply the 4.00x faster row_sum, and its launches in ops.cu and main.cu"

    binding = editor.open("liaison à torch/ops.cu", BINDING.replace("32>>>", "64>>>"))
    with pytest.raises(ServerError, match="has changed"):
        await editor.request("codeAction/resolve", action)
    await kernel.until_codes(0, OFFER)
    binding.replace("64>>>", "32>>>")
    binding.replace("void sum", "// Unsaved, é😀.\nvoid sum")
    await kernel.until_codes(1, OFFER)

    preview = await kernel.command("preview")
    assert [(each["version"], each["before"]) for each in preview["others"]] == [(3, binding.text), (None, HOST)]
    assert await kernel.command("apply") == {"applied": True}
    host = editor.buffers[(tmp_path / "main.cu").as_uri()]
    after = [each["after"] for each in (preview, *preview["others"])]
    assert [kernel.text, binding.text, host.text] == [*after[:2], after[2].replace("\n", "\r\n")]
    assert "\n\trow_sum<<<" in binding.text
    assert ("row_sum", "4.00x faster: report") in await kernel.lenses()
    await kernel.until_codes(0, TORN)

    editor.notify("textDocument/didClose", {"textDocument": {"uri": editor.buffers.pop(host.uri).uri}})  # unsaved
    await kernel.until_codes(1, TORN)
    fix = (await kernel.actions("row_sum", ["quickfix"]))["quickfix"]
    assert fix["title"] == "Finish the edit in main.cu"
    editor.apply(fix["edit"])
    await kernel.until_codes(0, TORN)

    kernel.splice(0, len(kernel.text), FILES["sum.cuh"])  # an undo in this file alone
    await kernel.until_codes(1, TORN)
    editor.apply((await kernel.actions("row_sum", ["quickfix"]))["quickfix"]["edit"])
    assert (binding.text, editor.buffers[host.uri].text) == (preview["others"][0]["before"], HOST.replace("\n", "\r\n"))
    await kernel.until_codes(1, OFFER)


async def test_on_a_gpu_an_episode_edits_an_unsaved_launch_and_the_program_still_works(editor, tmp_path):
    await device_or_skip("cuda:0")
    if not shutil.which("nvcc"):
        pytest.skip("no nvcc")
    path = lay_out(tmp_path, {"sum.cuh": FILES["sum.cuh"], "main.cu": "// Not saved yet.\n"})
    await editor.start(PLUGIN)
    kernel, host = editor.open(path, FILES["sum.cuh"]), editor.open("main.cu", PROGRAM)
    await kernel.optimize(technique="share-rows", max_evals=1, budget=100)
    assert "a verified variant" in (await editor.message("^row_sum"))["message"]
    host.replace("int main", "// Typed since.\nint main")
    await kernel.command("apply")
    assert "(m + threads - 1) / threads" not in host.text
    lay_out(tmp_path, {"sum.cuh": kernel.text, "main.cu": host.text})
    subprocess.run(["nvcc", "-arch=native", "main.cu", "--run"], cwd=tmp_path, check=True)


async def test_an_offer_may_change_only_other_files(editor, tmp_path):
    path, offer = offer_in(tmp_path, "block-size", {name: FILES[name] for name in FILES if "torch" not in name})
    assert offer.result.text == offer.basis
    store.save(path, offer)
    await editor.start(PLUGIN)
    kernel = editor.open(path, FILES["sum.cuh"])
    assert await kernel.offered() == ["row_sum"]
    await kernel.command("apply")
    await kernel.until_codes(0, OFFER)
    assert (kernel.version, (await kernel.command("report"))["title"]) == (1, "row_sum: 4.00x faster, applied")
