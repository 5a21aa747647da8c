#!/bin/bash
# The kernel for Bash. Cells are sourced at the top level of this shell, so every name here has a
# prefix, and builtins that a cell may redefine are called as such.

__areia_env=()
__areia_restore=()
__areia_running=
__areia_unwinding=

# Abandons the cell with status $1: under extdebug, a DEBUG trap that returns 2 makes the running
# function or sourced file return.
__areia_abandon() {
    [[ $__areia_running ]] || return 0
    __areia_unwinding=$1
    builtin set +e
    builtin shopt -s extdebug
    builtin trap '__areia_unwind "${BASH_SOURCE[0]}"' DEBUG
}

__areia_unwind() {
    [[ $1 == "${BASH_SOURCE[0]}" ]] || return 2
}

# `exit`, and a failure under `set -e`, end the cell and keep the shell.
exit() {
    local status=${1-$?}
    [[ $BASHPID == "$$" ]] || builtin exit "$status"
    __areia_abandon "$status"
}

__areia_on_error() {
    [[ $- != *e* || $BASHPID != "$$" ]] || __areia_abandon "$1"
}

# Reads up to the next "run". Fails at end of file.
__areia_receive() {
    local line argument
    while IFS= builtin read -r -u 3 line; do
        builtin printf -v argument %b "${line#* }"
        case $line in
        env\ *) __areia_env+=("$argument") ;;
        code\ *) __areia_code=$argument ;;
        forked\ *) RANDOM=${SRANDOM:-$(date +%N)} E2B_SANDBOX_ID=$argument ;;
        setup) __areia_env=() ;;
        run\ *) return 0 ;;
        esac
    done
    return 1
}

__areia_begin() {
    local entry name
    for entry in "${__areia_env[@]}"; do
        name=${entry%%=*}
        [[ $name =~ ^[A-Za-z_][A-Za-z0-9_]*$ ]] || continue
        __areia_restore+=("unset -v $name; ${!name+${!name@A}}")
        builtin export "${entry?}"
    done
    builtin trap '__areia_abandon 130' INT
    builtin trap '__areia_on_error $?' ERR
    __areia_running=1
    builtin echo started >&3
}

__areia_report() {
    builtin printf 'event {"type":"error","name":"ExitStatus","value":"%d",' "$1"
    builtin printf '"traceback":"The cell ended with status %d"}\n' "$1"
}

builtin shopt -s expand_aliases
builtin set -o errtrace -o functrace
builtin trap '' INT
builtin echo "hello $$" >&3

while __areia_receive; do
    __areia_begin
    # The loop of one round catches a stray `break` or `continue`.
    # shellcheck disable=SC2043
    for _ in cell; do
        # shellcheck source=/dev/null
        builtin source /dev/fd/63 63<<<"$__areia_code" 3<&-
    done
    {
        __areia_status=${__areia_unwinding:-$?} __areia_running=
        builtin trap '' INT
        [[ -z $__areia_unwinding ]] || builtin trap - DEBUG
        builtin shopt -u extdebug
        builtin set +euxv -o errtrace -o functrace
    } 2>/dev/null
    for __areia_command in "${__areia_restore[@]}"; do builtin eval "$__areia_command"; done
    __areia_env=() __areia_restore=() __areia_unwinding=
    ((__areia_status == 0)) || __areia_report "$__areia_status" >&3
    builtin echo "done" >&3
done
