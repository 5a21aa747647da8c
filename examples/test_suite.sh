#!/usr/bin/env bash
# Runs a Python repository's tests in a clean sandbox, and keeps the report whether or not they pass.
#
#   areia run examples/test_suite.sh --in myrepo/ --writable --out results/ -- myrepo
set -euo pipefail
cd "${1:?name the folder of the repository}"
shift

if [[ -e requirements.txt ]]; then
    python3 -m pip install --quiet --user --requirement requirements.txt
fi
exec python3 -m pytest --junitxml "$AREIA_OUT/junit.xml" "$@"
