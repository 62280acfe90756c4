import signal

import pytest

from tests.sharing import Pool

# Areas that test how processes start and end, and those whose kernels leave a worker as they found it.
UNSHARED = {"targets"}
HARMLESS = {"episode", "forms", "hints", "lifting", "llm", "local", "mobile", "project", "rewrite", "rvv_local"}


@pytest.fixture(autouse=True, scope="session")
def private_home(tmp_path_factory):
    """Keeps the tests out of the developer's own settings, knowledge base and caches, and from shipped experience."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MODELBLASTER_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("MODELBLASTER_SEED", "off")
        yield


@pytest.fixture(autouse=True, scope="session")
def interruptible_children():
    """A shell starts a background job with Ctrl-C ignored, and the commands under test would inherit that."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def pool():
    pool = Pool()
    yield pool
    pool.empty()


@pytest.fixture(autouse=True)
def shared_processes(pool, request):
    area = request.path.parent.name
    if area in UNSHARED or request.node.get_closest_marker("unshared"):
        pool.empty()
        yield
        return
    failures = request.session.testsfailed
    with pytest.MonkeyPatch.context() as patch:
        pool.serve(patch, workers=area in HARMLESS or bool(request.node.get_closest_marker("harmless")))
        yield
    pool.end_test(passed=request.session.testsfailed == failures)
