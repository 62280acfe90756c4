from dataclasses import replace

from modelblaster.engine.episode.results import Result, Status
from modelblaster.engine.llm.proposal import Proposal
from modelblaster.engine.llm.splicing import splice
from modelblaster.engine.rewrite.technique import Context
from modelblaster.engine.workload.subject import make_subject
from modelblaster.server.lsp import episodes, store
from modelblaster.server.lsp.editor import Editor
from modelblaster.server.lsp.preferences import Argument
from modelblaster.server.lsp.record import Record
from modelblaster.server.lsp.session import Session
from modelblaster.server.lsp.wire import Request
from tests.lsp.test_offers import GPU, SOURCE, read, text_of

CODE = """#define ROWS 4
__global__ void one(const real *a, const real *b, real *c, int n)
{
    for (int y = blockIdx.y * ROWS; y < n; y++) c[y] = damp(SCALE * a[y] * b[y]);
}"""


def test_a_models_offer_is_stored_and_follows_edits_elsewhere(tmp_path):
    analysis, proposal = read(SOURCE), Proposal(CODE, "grid=(cdiv(n,32),cdiv(n,ROWS)) block=(32,1)")
    unit = analysis.setup.read(SOURCE)
    text = splice(Context(make_subject(unit, unit.kernels[0], GPU.kind), GPU), proposal).subject.unit.text
    result = Result("one", Status.IMPROVED, text=text, entry="one", proposal=proposal)
    store.save(tmp_path / "k.cu", Record("one", 0, analysis.footprint("one"), GPU, result, SOURCE))
    (offer,) = store.load(tmp_path / "k.cu")
    assert text_of(offer, read("// Typed since.\n" + SOURCE)) == "// Typed since.\n" + text
    assert "#define ROWS2 4" in text_of(offer, read(SOURCE.replace("UNUSED", "ROWS")))
    other = replace(offer, result=replace(result, proposal=replace(proposal, code=CODE.replace("* b", "+ b"))))
    assert text_of(other, read("// Typed since.\n" + SOURCE)) is None


async def test_the_editors_key_goes_to_the_episode_unless_the_model_is_switched_off(tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/config.toml").write_text('[llm]\nbase_url = "http://127.0.0.1:1/v1"\nmodel = "m"\n')
    session = Session(Editor())
    session.editor.api_key = "from-secret-storage"

    def endpoint(**asked):
        request = episodes.request_for(session, read(SOURCE), "one", Argument(**asked))
        assert "from-secret-storage" not in repr(request)
        return Request.model_validate_json(request.line()).options.llm

    assert endpoint().key == "from-secret-storage"
    assert endpoint(llm=False) is endpoint(technique="unroll") is None
    session.editor.say = lambda *_: None
    for off in ({"llm": False}, {"llm": False, "budget": -1}, {"llm": "never"}):
        session.configure({"llm": True})
        session.configure(off)
        assert endpoint() is None
