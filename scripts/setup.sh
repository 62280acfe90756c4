# Set-up shared by scripts/run and scripts/test, which source it. Whatever it prints goes to standard error,
# because standard output may be JSON or the language server's protocol.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

say() { echo "setup: $*" >&2; }
fail() { say "$*"; exit 2; }
has() { command -v "$1" >/dev/null 2>&1; }

# Installs Debian packages if that can be done without asking for a password.
install_system() {
    local as_root=(env)
    has apt-get || return 1
    if [ "$(id -u)" != 0 ]; then
        { has sudo && sudo -n true 2>/dev/null; } || return 1
        as_root=(sudo -n env)
    fi
    say "installing the system packages $*"
    if [ -z "${apt_is_fresh:-}" ]; then
        "${as_root[@]}" apt-get update -qq >&2 </dev/null || true
        apt_is_fresh=1
    fi
    "${as_root[@]}" DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$@" >/dev/null </dev/null
}

find_python() {
    local python
    for python in ${PYTHON:+"$PYTHON"} python3 python3.14 python3.13 python3.12 python3.11; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$python"
            return
        fi
    done
    return 1
}

make_environment() {
    [ -x "$venv/bin/python" ] && [ -x "$venv/bin/pip" ] && return
    local python
    python=$(find_python) || fail "Python 3.11 or later is needed; install it, or name it in PYTHON"
    say "making a Python environment in $venv"
    "$python" -m venv --clear "$venv" >/dev/null 2>&1 && return
    # Debian ships the part of venv that installs pip separately.
    { install_system python3-venv && "$python" -m venv --clear "$venv" >&2; } ||
        fail "$python cannot make an environment; on Debian or Ubuntu: apt install python3-venv"
}

# Installs the project with one extra, or none, unless this checkout's pyproject.toml has been installed so already.
install_python() {
    local extra=$1 what=$2 stamp=$venv/.installed-${1:-base} state
    state="$root $(cksum <"$root/pyproject.toml")"
    [ "$(cat "$stamp" 2>/dev/null)" = "$state" ] && return
    say "installing $what into $venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable "$root${extra:+[$extra]}" \
        >&2 </dev/null || return 1
    echo "$state" >"$stamp"
}

# Installs the release of PyTorch that the tests are run with, unless the environment has one already.
provide_torch() {
    "$venv/bin/python" -I -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("torch"))' && return
    say "installing PyTorch into $venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check torch==2.13.0 >&2 </dev/null
}

has_opencl() {
    "$venv/bin/modelblaster" devices --json </dev/null | "$venv/bin/python" -I -c '
import json, sys
found = [each["kind"] for each in json.load(sys.stdin)["devices"] if each["language"] == "opencl"]
sys.exit(not found or sys.argv[1] not in ("any", *found))' "$1"
}

# Makes sure of an OpenCL device of one kind: "cpu" or "any".
provide_opencl() {
    local stamp=$venv/.opencl-$1
    [ -e "$stamp" ] && return
    if ! has_opencl "$1"; then
        say "there is no OpenCL runtime for this processor yet"
        if ! { install_system pocl-opencl-icd && has_opencl "$1"; }; then
            [ "$(uname -m)" = x86_64 ] || return 1
            install_python cpu "Intel's OpenCL runtime for x86-64 processors (0.8 GB, under Intel's licence)" || return 1
            has_opencl "$1" || return 1
        fi
    fi
    touch "$stamp"
}

has_rvv() { "$venv/bin/modelblaster" devices --json </dev/null | grep -F '"rvv:spacemit-x60"' >/dev/null; }

# Makes sure of the toolchain that builds, emulates and estimates RISC-V vector code.
provide_rvv() {
    local stamp=$venv/.rvv libraries=(libc6-dev-riscv64-cross libgcc-12-dev-riscv64-cross)
    [ -e "$stamp" ] && has qemu-riscv64 && return
    if ! has_rvv; then
        [ "$(uname -m)" = riscv64 ] && libraries=(libc6-dev)
        install_system clang-22 lld-22 llvm-22 qemu-user make "${libraries[@]}" && has_rvv || return 1
    fi
    touch "$stamp"
}

no_rvv="the RISC-V toolchain could not be set up; scripts/run doctor names the packages"
no_opencl="no OpenCL runtime could be set up; install PoCL (apt install pocl-opencl-icd), then see scripts/run doctor"

make_environment
install_python "" "ModelBlaster and its Python packages" || fail "pip failed; its messages are above"
# An editable install has no bytecode, and a sandboxed worker cannot write its own, so each would compile it anew.
"$venv/bin/python" -I -m compileall -qq "$root"/{server,engine,targets,kb} || true
