"""The agent's entry, run by path in the copy of our code that was put on a host."""

import hashlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

PARTS = ("engine", "targets")


def code_files(folder: Path) -> Iterator[tuple[str, Path]]:
    """Each with its name from the parent of `folder`."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(each for each in folders if each != "__pycache__")
        for path in (Path(parent, name) for name in sorted(files) if not name.startswith(".")):
            yield path.relative_to(folder.parent).as_posix(), path


def version_of(files: dict[str, bytes]) -> str:
    digest = hashlib.sha256()
    for name, content in files.items():
        digest.update(b"%s\0%d\0%s" % (os.fsencode(name), len(content), content))
    return digest.hexdigest()[:16]


if __name__ == "__main__":
    package = Path(__file__).parents[2]
    if sys.argv[1:] == ["version"]:
        print(version_of({name: path.read_bytes() for part in PARTS for name, path in code_files(package / part)}))
    else:
        sys.path.insert(0, str(package.parent))
        from modelblaster.targets.remote.agent import main

        main()
