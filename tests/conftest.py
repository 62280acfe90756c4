import signal

import pytest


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
