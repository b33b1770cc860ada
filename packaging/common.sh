# What the scripts of this folder share. They source it, and it moves to the top of the checkout.
set -Eeuo pipefail
trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO failed: $BASH_COMMAND" >&2' ERR
cd "$(dirname "${BASH_SOURCE[0]}")/.."

tools=$PWD/target/packaging
# The oldest glibc that Rust supports, which is that of manylinux2014.
glibc=2.17
fallback_rust=1.94.0

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

need_debian_packages() {
    local states sudo=
    if states=$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>/dev/null) && ! grep -qvx installed <<<"$states"; then
        return
    fi
    command -v apt-get >/dev/null || fail "this needs Debian or Ubuntu, with the packages $*"
    [[ $EUID == 0 ]] || sudo=sudo
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >&2
}

# The copy of the requirements is made last, so an install that was cut short is done again.
need_python_tools() {
    local venv=$tools/venv
    if ! cmp -s packaging/requirements.txt "$venv/installed.txt" || ! "$venv/bin/python" -c '' 2>/dev/null; then
        echo "installing packaging/requirements.txt into $venv" >&2
        python3 -m venv --clear "$venv"
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile \
            -r packaging/requirements.txt
        cp packaging/requirements.txt "$venv/installed.txt"
    fi
    PATH=$venv/bin:$PATH
}

has_both_targets() {
    local arch
    for arch in x86_64 aarch64; do
        [[ -d $("$1" --print target-libdir --target "$arch-unknown-linux-gnu" 2>/dev/null) ]] || return
    done
}

# Puts a Rust with the standard library of both targets first in PATH.
need_cross_rust() {
    local prefix=$tools/rust-$fallback_rust
    if has_both_targets rustc; then
        return
    fi
    if ! has_both_targets "$prefix/bin/rustc"; then
        command -v micromamba >/dev/null ||
            fail "Rust lacks a target: run 'rustup target add x86_64-unknown-linux-gnu aarch64-unknown-linux-gnu'"
        echo "installing Rust $fallback_rust with both targets into $prefix" >&2
        micromamba create --quiet --yes --no-deps --prefix "$prefix" --channel conda-forge \
            {rust,rust-std-{x86_64,aarch64}-unknown-linux-gnu}="$fallback_rust" >&2
    fi
    PATH=$prefix/bin:$PATH
}

# cross_cargo COMMAND ARCH [ARGUMENTS] runs cargo with Zig as the C compiler and linker, since Zig can link
# against an older glibc than the machine's. COMMAND is zigbuild, test, check or clippy.
cross_cargo() (
    need_cross_rust
    need_python_tools
    cargo-zigbuild "$1" --locked --target-dir "$tools/build" --target "$2-unknown-linux-gnu.$glibc" "${@:3}"
)
