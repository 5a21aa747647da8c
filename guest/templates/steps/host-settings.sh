# shellcheck shell=sh
# Runs in `base`, which has the host's mirrors and authorities. Prints them as shell variables.
set -eu

print_variable() {
    printf "%s='" "$1"
    sed "s/'/'\\\\''/g"
    echo "'"
}

mirror_of() {
    awk -v suite="$1" '$1 == "deb" { for (i = 3; i <= NF; i++) if ($i ~ suite) print $(i - 1) }' \
        /etc/apt/sources.list | head -n 1 | tr -d '\n'
}

print_variable all_authorities </etc/ssl/certs/ca-certificates.crt
find /usr/local/share/ca-certificates -name 'host-*.crt' -exec cat {} + |
    print_variable extra_authorities
print_variable pip_settings </etc/pip.conf
sed -n 's/^registry=//p' /etc/npmrc | tr -d '\n' | print_variable npm_registry
mirror_of '^[a-z]+-updates$' | print_variable debian_mirror
mirror_of '^[a-z]+-security$' | print_variable debian_security_mirror
