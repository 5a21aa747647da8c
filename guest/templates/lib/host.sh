# shellcheck shell=bash
# Reads what a template must take over from the host: its mirrors and its extra authorities.

# Prints the host's source for Debian's "updates" or "security" suite, if it has one.
host_debian_mirror() {
    local uri
    # shellcheck disable=SC2016 # apt expands these
    uri=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' 2>/dev/null |
        awk -v suite="^(bookworm|trixie|stable)-$1\$" '$1 ~ suite && !seen++ { print $2 }')
    # Debian's cloud images keep the address in a file.
    if [[ $uri == mirror+file:* ]]; then
        uri=${uri#mirror+file:}
        uri=$(awk '/^[a-z]/ { print $1; exit }' "${uri%/}")
    fi
    echo "${uri%/}"
}

# Prints the last value that the files give to a key. Usage: ini_value KEY FILE...
ini_value() {
    local key=$1
    shift
    { cat "$@" 2>/dev/null || true; } | sed -nE "s/^${key//-/[-_]}\s*[=:]\s*//p" | tail -n 1
}

host_pip_setting() {
    local variable=PIP_${1^^}
    variable=${variable//-/_}
    echo "${!variable:-$(ini_value "$1" /etc/xdg/pip/pip.conf /etc/pip.conf ~/.pip/pip.conf \
        ~/.config/pip/pip.conf "${PIP_CONFIG_FILE:-/dev/null}")}"
}

host_npm_registry() {
    echo "${npm_config_registry:-${NPM_CONFIG_REGISTRY:-$(ini_value registry \
        /etc/npmrc /usr/etc/npmrc /usr/local/etc/npmrc ~/.npmrc)}}"
}

# Writes each authority that the host trusts and Mozilla does not to a file in the given folder.
host_extra_authorities() {
    local file bundles=()
    for file in /etc/ssl/certs/ca-certificates.crt "${SSL_CERT_FILE:-}" "${REQUESTS_CA_BUNDLE:-}" \
        "${NODE_EXTRA_CA_CERTS:-}" "$(host_pip_setting cert)"; do
        if [[ -f $file ]]; then bundles+=("$file"); fi
    done
    awk -v folder="$1" '
        { sub(/\r$/, "") }
        /-BEGIN CERTIFICATE-/ { pem = "" }
        { pem = pem $0 "\n" }
        /-END CERTIFICATE-/ && !seen[pem]++ && extra {
            path = folder "/host-" ++count ".crt"
            printf "%s", pem >path
            close(path)
        }' /usr/share/ca-certificates/mozilla/*.crt extra=1 "${bundles[@]}" </dev/null
}
