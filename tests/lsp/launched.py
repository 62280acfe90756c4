"""A workspace whose kernel is launched in two other files, with an offer as an episode would have stored it.

The variant is the rewriter's own. No GPU is needed, so its times are made up.
"""

from pygls.workspace import PositionCodec

from modelblaster.engine.episode.results import OtherFile, Result, Status
from modelblaster.engine.rewrite.design import Step, realise
from modelblaster.engine.rewrite.registry import techniques
from modelblaster.engine.rewrite.technique import Context
from modelblaster.engine.verify.results import Comparison
from modelblaster.engine.workload.subject import make_subject
from modelblaster.server.lsp.analysis import analyse
from modelblaster.server.lsp.episodes import record_of
from modelblaster.server.lsp.launchers import launched, reach
from modelblaster.server.lsp.preferences import Preferences
from modelblaster.server.lsp.reader import Reader
from modelblaster.server.lsp.text import Text
from modelblaster.server.lsp.wire import Reply
from tests.lsp.test_offers import GPU
from tests.project.workspaces import ROW_SUM, RUN, lay_out

HOST = '// Café.\n#include "sum.cuh"\n#include "sizes.h"\n\n' + RUN.replace("= 64", "= THREADS")
BINDING = """#include <torch/extension.h>
#include "../sum.cuh"

void sum(torch::Tensor x, torch::Tensor y)
{
\tint m = x.size(0), n = x.size(1);
\trow_sum<<<(m + 31) / 32, 32>>>(x.data_ptr<float>(), y.data_ptr<float>(), m, n);
}"""
FILES = {
    "sum.cuh": "// @workload rows=4096 cols=4096\n" + ROW_SUM,
    "main.cu": HOST.replace("\n", "\r\n").encode("latin-1"),
    "liaison à torch/ops.cu": BINDING,
    "sizes.h": "#define THREADS 64\n",
}


def read(path):
    return analyse(Text(path.read_text(), PositionCodec()), 1, path, "cuda", Preferences(), Reader())


def offer_in(folder, technique="share-rows", files=FILES, name="row_sum"):
    """Gives the kernel's file too."""
    path = lay_out(folder, files)
    analysis = read(path)
    unit = launched(analysis.setup, analysis.whole, {})
    kernel = next(each for each in unit.kernels if each.name == name)
    context = Context(make_subject(unit, kernel, GPU.kind, folder), GPU)
    step = (technique, tuple(techniques()[technique].space(context)[-1].items()))
    edited = realise(context, [Step(*step)]).subject.unit
    others = tuple(OtherFile(a.path, a.text, b.text) for a, b in zip(unit.launchers, edited.launchers, strict=True))
    times = {"seconds": 4e-3, "comparison": Comparison(4e-3, 1e-3, 4.0, (3.9, 4.1))}
    result = Result(name, Status.IMPROVED, text=edited.text, entry=name, steps=(step,), others=others, **times)
    return path, record_of(analysis, name, Reply(device=GPU, results=[result]), reach(analysis.whole, unit, name))
