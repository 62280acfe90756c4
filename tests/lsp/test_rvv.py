from modelblaster.engine.verify.cycles import estimate_cycles
from modelblaster.kb.store import open_store
from modelblaster.kb.summary import summarise
from tests.lsp.client import APPLY

ENERGY = """#include <riscv_vector.h>

// @workload n=1024 x[n]
float energy(const float *x, int n)
{
    float sum = 0.0f;
    for (int i = 0; i < n; i++)
        sum += x[i] * x[i];
    return sum;
}

int main(void) { return energy(0, 0); }
"""


async def test_a_plain_client_gets_its_messages_and_an_edit_with_intrinsics(editor, tmp_path, monkeypatch):
    monkeypatch.setenv("MODELBLASTER_HOME", str(tmp_path))
    await editor.start({})
    vague = editor.open("vague.cl", "__kernel void vague(__global float *x) { x[WIDTH] = 1.0f; }")
    await vague.optimize()
    buffer = editor.open("energy.c", ENERGY)
    editor.choice = "rvv-vectorise"
    await buffer.command("chooseTechnique", max_evals=1, budget=9999)
    assert "WIDTH" in (await editor.message("vague needs input"))["message"]
    vague.apply((await vague.actions("vague", ["quickfix"]))["quickfix"]["edit"])
    assert vague.text.startswith("// @build -DWIDTH=VALUE")

    assert "faster (estimated)" in (await editor.message("^energy: a verified variant"))["message"]
    assert await buffer.offered() == ["energy"]
    assert [each["technique"] for each in (await buffer.command("report"))["history"]] == [editor.choice]
    assert not [event for event in editor.events if "rogress" in event.get("method", "")]
    buffer.apply((await buffer.actions("@workload"))[APPLY]["edit"])
    assert await buffer.offered() == []
    await buffer.optimize(device="rvv:no-such-core")
    assert (await editor.message("energy failed.*no-such-core"))["type"] == 1
    assert "__riscv_vsetvl" in buffer.text
    assert buffer.text.endswith("int main(void) { return energy(0, 0); }\n")
    assert await estimate_cycles(buffer.text, "energy") < 2 * 1024  # a scalar sum waits four cycles an element
    async with open_store(tmp_path / "knowledge.sqlite") as store:
        assert {each.device for each in (await summarise(store)).beliefs} == {"SpacemiT X60 (rvv-cpu, estimated)"}
