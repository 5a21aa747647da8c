# shellcheck shell=bash
# Sourced by the scripts: moves to the top of the project and puts its tools on the PATH.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

export AREIA_DEV=${AREIA_DEV:-/var/cache/areia-dev}
# Releases format and warn differently, and every supported distribution has this one.
LLVM=19
PATH=$AREIA_DEV/venv/bin:/usr/lib/llvm-$LLVM/bin:$PATH:/usr/sbin:/sbin
PATH=$AREIA_DEV/node/bin:$AREIA_DEV/node/node_modules/.bin:$PATH
export PYTHONDONTWRITEBYTECODE=1

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf '%s: %s\n' "$0" "$*" >&2
    exit 1
}

need_root() {
    ((EUID == 0)) || die "this needs root; run it with sudo"
}

# Under sudo, what a script leaves in the project still belongs to the project's owner.
return_files_to_owner() {
    local path
    for path in build build-package chart.png node_modules; do
        if [[ -e $path ]]; then chown -Rh --reference=. "$path"; fi
    done
}
