"""The worker's entry, run by path so that it is the client's own copy of the package, however that was installed."""

import sys
from pathlib import Path
from types import ModuleType

if __name__ == "__main__":
    root = Path(__file__).parents[3]
    sys.modules["modelblaster"] = ModuleType("modelblaster")
    sys.modules["modelblaster"].__path__ = [str(root)]

    from modelblaster.engine.model.pytorch.serve import serve

    serve()
