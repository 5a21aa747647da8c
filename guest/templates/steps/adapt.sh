# shellcheck shell=sh
# Makes an image fit for sandboxes, and prints the name of its user. Usage: adapt.sh USER WORKDIR
# shellcheck source=guest/templates/steps/common.sh
. "${0%/*}/common.sh"

note() {
    printf '%s\n' "$*" >&2
}

add_system_files() {
    mkdir -p /etc /root
    [ -d /tmp ] || mkdir -m 1777 /tmp
    [ -s /etc/passwd ] || echo 'root:x:0:0::/root:/bin/bash' >/etc/passwd
    [ -s /etc/group ] || echo 'root:x:0:' >/etc/group
    rm -f /etc/resolv.conf /etc/hosts /etc/hostname
    echo 'nameserver 127.0.0.53' >/etc/resolv.conf
    printf '%s\n' '127.0.0.1 localhost' '127.0.1.1 sandbox' '::1 localhost' >/etc/hosts
    echo sandbox >/etc/hostname
}

# E2B's clients run every command with /bin/bash.
add_bash() {
    [ ! -x /bin/bash ] || return 0
    rm -f /bin/bash
    if has bash; then
        ln -s "$(command -v bash)" /bin/bash
        return
    fi
    /bin/sh -l -c : >/dev/null 2>&1 || die "the image has no bash, and its sh cannot stand in"
    printf '%s\n' '#!/bin/sh' 'exec /bin/sh "$@"' >/bin/bash
    chmod 755 /bin/bash
    note "The image has no bash, so its sh stands in for it"
}

# Commands start in a login shell, and a distribution's profile would replace the image's PATH.
# shellcheck disable=SC2016
keep_path() {
    [ -f /etc/profile ] || return 0
    mkdir -p /etc/profile.d
    echo 'PATH=${areia_path:-$PATH}; unset areia_path' >/etc/profile.d/00-areia-path.sh
    profile=$(cat /etc/profile)
    printf '%s\n' 'areia_path=$PATH' "$profile" '. /etc/profile.d/00-areia-path.sh' >/etc/profile
}

allow_sudo() {
    mkdir -p /etc/sudoers.d
    printf '%s\n' 'Defaults !fqdn, !pam_session, !pam_setcred, !syslog, !use_pty' \
        'Defaults env_keep += "SSL_CERT_FILE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS"' \
        'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user
    chmod 440 /etc/sudoers.d/user
    has sudo || note "The image has no sudo: run commands as user 'root', or install it"
}

# shellcheck disable=SC2154 # from host-settings.sh
follow_host() {
    bundle=/etc/ssl/certs/ca-certificates.crt
    mkdir -p /etc/ssl/certs /usr/local/share/ca-certificates /usr/local/etc
    if [ ! -s $bundle ]; then
        printf %s "$all_authorities" >$bundle
    elif [ -n "$extra_authorities" ]; then
        append_line $bundle "$extra_authorities"
    fi
    # From here update-ca-certificates takes them again.
    [ -z "$extra_authorities" ] ||
        printf %s "$extra_authorities" >/usr/local/share/ca-certificates/host.crt

    [ -e /etc/pip.conf ] || printf %s "$pip_settings" >/etc/pip.conf
    for file in /etc/npmrc /usr/local/etc/npmrc; do
        if [ -n "$npm_registry" ] && ! grep -qs '^registry *=' $file; then
            append_line $file "registry=$npm_registry"
        fi
    done
    for file in /etc/apt/sources.list /etc/apt/sources.list.d/*; do
        [ -f "$file" ] || continue
        use_mirror "$file" debian-security "$debian_security_mirror"
        use_mirror "$file" debian "$debian_mirror"
    done
}

# Replaces Debian's own servers, except those that keep old releases.
# Usage: use_mirror FILE ARCHIVE MIRROR
use_mirror() {
    [ -n "$3" ] || return 0
    mirror=$(printf %s "$3" | sed 's/[&#\\]/\\&/g')
    sed -i -E -e '/(archive|snapshot)[.]debian/b' \
        -e "s#https?://[a-z.]+[.]debian[.]org/$2/?( |\$)#$mirror\\1#" "$1"
}

require cat chmod chown grep ln mkdir rm sed tail
# shellcheck disable=SC1090
. "$input"
rm "$input"

add_system_files
add_bash
keep_path
follow_host
settle_account user
allow_sudo
settle_account "${1:-user}"
if [ -n "$2" ]; then
    find_owner "$account"
    make_folder "/$2"
fi
printf %s "$account"
