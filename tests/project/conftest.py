import pytest

from modelblaster.engine.verify.sources import source_of
from tests.cli.conftest import cli  # noqa: F401


@pytest.fixture(scope="session")
def compiles():
    """Raises unless NVRTC takes a subject, in each of its instantiations."""
    pytest.importorskip("cuda.bindings", reason="NVRTC is not installed")
    from modelblaster.targets.cuda.nvrtc import Nvrtc

    return lambda subject: Nvrtc("sm_90").compile(source_of(subject))
