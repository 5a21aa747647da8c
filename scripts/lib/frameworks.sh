# shellcheck shell=bash
# For scripts/install: the frameworks of tests/frameworks. Their pins conflict, so each has an
# environment of its own.
frameworks=$AREIA_DEV/frameworks

# Harbor needs 3.12, and Debian 12 has 3.11. Prints nothing if there is none to be had.
recent_python() {
    if /usr/bin/python3 -c 'import sys; sys.exit(sys.version_info < (3, 12))'; then
        echo /usr/bin/python3
    elif [[ -x $frameworks/python/bin/python ]] || { command -v micromamba &&
        micromamba create -q -y -p "$frameworks/python" -c conda-forge python=3.12; } >/dev/null; then
        echo "$frameworks/python/bin/python"
    fi
}

# uv reads neither pip's settings nor the system's authorities.
uv_install() {
    local python=$1 venv=$2 list=$3 index
    index=${PIP_INDEX_URL:-$("$frameworks/uv/bin/pip" config get global.index-url 2>/dev/null || true)}
    say "Installing $list into $venv"
    export SSL_CERT_FILE=${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}
    export UV_CACHE_DIR=$frameworks/cache
    "$frameworks/uv/bin/uv" venv --quiet --clear --python "$python" "$venv"
    "$frameworks/uv/bin/uv" pip install --quiet --python "$venv" ${index:+--default-index "$index"} \
        -r "$list"
}

mastra_install() {
    say "Installing $1 into $frameworks/mastra"
    install -D -m 644 "$1" "$frameworks/mastra/package.json"
    npm install --prefix "$frameworks/mastra" --silent --no-package-lock --no-audit --no-fund \
        --ignore-scripts
}

group_frameworks() {
    local lists=scripts/requirements/frameworks list name python job jobs=()
    node_is_recent || install_node
    once "$frameworks/mastra.installed" $lists/mastra.json mastra_install $lists/mastra.json &
    jobs+=($!)

    python_packages frameworks/uv uv
    python=$(recent_python)
    for list in ${python:+"$lists"/*.txt}; do
        name=$frameworks/$(basename "$list" .txt)
        once "$name.installed" "$list" uv_install "$python" "$name" "$list" &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do wait "$job"; done
}
