# shellcheck shell=sh
# For the scripts here, which run as root in a tenant's image and need only POSIX tools.
set -eu
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:${PATH-}
export LC_ALL=C
umask 022
cd /
# shellcheck disable=SC2034
input=/.areia-input

die() {
    printf '%s\n' "$*" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null
}

require() {
    for program; do has "$program" || die "the image has no '$program', which this step needs"; done
}

is_number() {
    case $1 in '' | *[!0-9]*) return 1 ;; esac
}

# Finds a name or number in /etc/passwd or /etc/group. Sets row_name, row_id and row_gid.
find_row() {
    while IFS=: read -r row_name _ row_id row_gid _ || [ -n "$row_name" ]; do
        if [ "$row_name" = "$2" ] || [ "$row_id" = "$2" ]; then return 0; fi
    done <"$1"
    return 1
}

# Sets owner to "UID:GID" from "USER" or "USER:GROUP".
find_owner() {
    if find_row /etc/passwd "${1%%:*}"; then
        owner=$row_id:$row_gid
    else
        is_number "${1%%:*}" || die "there is no user '${1%%:*}'"
        owner=${1%%:*}:${1%%:*}
    fi
    case $1 in *:?*) ;; *) return 0 ;; esac
    if find_row /etc/group "${1#*:}"; then
        owner=${owner%:*}:$row_id
    else
        is_number "${1#*:}" || die "there is no group '${1#*:}'"
        owner=${owner%:*}:${1#*:}
    fi
}

# Makes a folder and its parents, and gives those that are new to $owner.
make_folder() {
    [ ! -d "${1:-/}" ] || return 0
    make_folder "${1%/*}"
    [ -d "$1" ] || { mkdir "$1" && chown "$owner" "$1"; }
}

append_line() {
    if [ -s "$1" ] && [ -n "$(tail -c 1 "$1")" ]; then echo >>"$1"; fi
    printf '%s\n' "$2" >>"$1"
}

# Sets free to the first number from 1000 that the table lacks.
find_free_id() {
    free=1000
    while find_row "$1" $free; do free=$((free + 1)); done
}

# Sets gid from a group's name or number. A new name takes the number $2 if that is free.
settle_group() {
    if find_row /etc/group "$1"; then
        gid=$row_id
    elif is_number "$1"; then
        gid=$1
    else
        free=$2
        if find_row /etc/group "$2"; then find_free_id /etc/group; fi
        gid=$free
        append_line /etc/group "$1:x:$gid:"
    fi
}

add_account() {
    if is_number "$1"; then
        account=user$1 uid=$1
    else
        find_free_id /etc/passwd
        account=$1 uid=$free
    fi
    [ "$uid" -lt 65536 ] || die "user $uid is outside a sandbox's range of 0 to 65535"
    settle_group "${2:-$account}" "$uid"
    append_line /etc/passwd "$account:x:$uid:$gid::/home/$account:/bin/bash"
    [ ! -e /etc/shadow ] || append_line /etc/shadow "$account:*:1::::::"
    mkdir -p /home
    owner=$uid:$gid
    make_folder "/home/$account"
}

# Sets account to the name for "USER" or "USER:GROUP", by names or numbers. Adds what is missing.
settle_account() {
    case $1 in
    '' | [:-]* | *:*:* | *[!A-Za-z0-9_.:-]*) die "'$1' is not the name of a user" ;;
    *:*) group=${1#*:} ;;
    *) group= ;;
    esac
    if ! find_row /etc/passwd "${1%%:*}"; then
        add_account "${1%%:*}" "$group"
        return
    fi
    account=$row_name
    [ -n "$group" ] || return 0
    settle_group "$group" "$row_id"
    rows=$(sed "s/^\($account:[^:]*:[^:]*\):[^:]*/\1:$gid/" /etc/passwd)
    printf '%s\n' "$rows" >/etc/passwd
}
