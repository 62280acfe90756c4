"""What a worker may see: an allow-listed environment and, under bubblewrap, few files and no network."""

import os
import shutil
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from modelblaster.targets.opencl.runtimes import library_folders, vendor_folders

_PACKAGE = Path(__file__).resolve().parent
_SETTINGS = (
    "CUDA_DEVICE_ORDER CUDA_VISIBLE_DEVICES GPU_DEVICE_ORDINAL HIP_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES "
    "HSA_OVERRIDE_GFX_VERSION RUSTICL_ENABLE CL_CONFIG_CPU_TARGET_ARCH OCL_ICD_FILENAMES OCL_ICD_VENDORS "
    "OPENCL_VENDOR_PATH POCL_AFFINITY POCL_CPU_MAX_CU_COUNT POCL_DEVICES POCL_KERNELLIB_NAME POCL_LLVM_CPU_NAME "
    "POCL_MAX_PTHREAD_COUNT POCL_MEMORY_LIMIT PYTHONHOME PYTHONDONTWRITEBYTECODE GLIBC_TUNABLES"
)
_FOLDER_LISTS = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX")
_SYSTEM = (
    "/usr /bin /sbin /lib /lib32 /lib64 /opt /sys /nix/store /gnu/store /run/opengl-driver /etc/alternatives "
    "/etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d /etc/OpenCL /etc/os-release /etc/passwd /etc/group"
)
_CONDA_PARTS = ("share/pocl", "libexec", "*-conda-linux-gnu", "targets")
_DRIVER_CACHE_BYTES = 1 << 26
_GPU_NODES = ("nvidia*", "dri", "kfd", "dxg", "kgsl*", "mali*")


def worker_command() -> list[str]:
    return [sys.executable, "-P", "-s", str(_PACKAGE / "worker" / "start.py")]


def environment(scratch: Path, driver_cache: Path | None = None) -> dict[str, str]:
    """Names are listed one by one, as a prefix could match a secret."""
    passed = {name: os.environ[name] for name in _SETTINGS.split() if name in os.environ}
    passed |= {name: _joined(folders) for name in ("PATH", *_FOLDER_LISTS) if (folders := _listed(name))}
    if driver_cache:
        passed |= {"CUDA_CACHE_PATH": str(driver_cache), "CUDA_CACHE_MAXSIZE": str(_DRIVER_CACHE_BYTES)}
    else:
        passed["CUDA_CACHE_DISABLE"] = "1"
    return passed | {
        "HOME": str(scratch),
        "TMPDIR": str(scratch),
        "POCL_CACHE_DIR": str(scratch / "pocl"),
        "PYTHONPATH": _joined(_import_folders()),
        "PYTHONUTF8": "1",
        "PYOPENCL_NO_CACHE": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }


def bubblewrap() -> str | None:
    return shutil.which("bwrap")


def confined(command: Sequence[str], *, gpu: bool, driver_cache: Path | None = None) -> list[str]:
    """The command under bubblewrap. It can write to the driver's cache, and to a /tmp that vanishes with it."""
    wrapped = [bubblewrap() or "bwrap", "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    wrapped += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--chdir", "/tmp"]
    system = [Path(folder) for folder in _SYSTEM.split()]
    for folder in system:
        if folder.is_symlink() and folder.resolve().is_relative_to("/usr"):  # PoCL looks for /lib/../share
            wrapped += ["--symlink", str(folder.resolve()), str(folder)]
        else:
            wrapped += ["--ro-bind-try", str(folder), str(folder)]
    home = _home()
    if home.is_dir() and any(folder in home.parents for folder in system):
        wrapped += ["--tmpfs", str(home)]
    shown: list[Path] = []
    for folder in sorted(set(_needed_folders(Path(command[0])))):
        covered = shown if home in folder.parents else shown + system
        if folder.exists() and not _too_wide(folder) and not any(folder.is_relative_to(each) for each in covered):
            shown.append(folder)
            wrapped += ["--ro-bind", str(folder), str(folder)]
    for pattern in _GPU_NODES if gpu else ():
        for node in Path("/dev").glob(pattern):
            wrapped += ["--dev-bind", str(node), str(node)]
    if driver_cache:
        wrapped += ["--bind", str(driver_cache), str(driver_cache)]
    return [*wrapped, "--remount-ro", "/", "--", *command]


def _needed_folders(program: Path) -> Iterator[Path]:
    folders = [_PACKAGE, *_import_folders(), *vendor_folders(), *library_folders()]
    folders += [folder for name in _FOLDER_LISTS for folder in _listed(name)]
    # Parts of a prefix, not all of it: a virtual environment may be the root of a project, and ~/.local holds keys.
    prefixes = {Path(sys.prefix), Path(sys.base_prefix), program.parent.parent, program.resolve().parent.parent}
    folders += [prefix / part for prefix in prefixes for part in ("bin", "lib", "lib64", "include", "pyvenv.cfg")]
    folders.append(program.resolve().parent)  # Nsight Compute keeps its parts beside the script that starts it
    folders += [part for pattern in _CONDA_PARTS for part in Path(sys.prefix).glob(pattern)]
    folders += map(Path, site.getsitepackages())
    link = Path(sys.executable)
    while link.is_symlink():
        link = Path(os.path.normpath(link.parent / link.readlink()))
        folders += [link.parent, link.parent.parent / "lib"]
    for folder in folders:
        yield from (folder, folder.resolve())


def _import_folders() -> list[Path]:
    """What this process adds to Python's own path, less the workspace, whose modules could shadow ours."""
    own = [sysconfig.get_path("stdlib"), *site.getsitepackages()]
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    unwanted = {Path(script).resolve().parent} if script else set()
    with suppress(FileNotFoundError):  # the working folder was deleted
        unwanted.add(Path.cwd())
    folders = [Path(entry).absolute() for entry in sys.path if entry and entry not in own]
    return [folder for folder in folders if folder.exists() and folder.resolve() not in unwanted]


def _too_wide(folder: Path) -> bool:
    return _home().is_relative_to(folder.resolve()) or folder == Path("/tmp")


def _home() -> Path:
    return Path(os.path.expanduser("~")).resolve()  # noqa: PTH111 (Path.home raises for a user without an entry)


def _listed(name: str) -> list[Path]:
    """A variable's folders, less the relative ones, which would mean the workspace."""
    return [Path(entry) for entry in os.environ.get(name, "").split(os.pathsep) if Path(entry).is_absolute()]


def _joined(folders: Iterable[Path]) -> str:
    return os.pathsep.join(map(str, folders))
