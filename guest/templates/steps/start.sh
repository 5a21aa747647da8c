# shellcheck shell=sh
# Starts a template's command, and waits until it is ready. Usage: start.sh START READY SECONDS
start=$1 ready=$2 limit=$3
log=/tmp/start-command.log
PATH=${PATH:+$PATH:}/usr/bin:/bin

read_clock() {
    IFS=. read -r now _ </proc/uptime
}

give_up() {
    [ ! -s "$log" ] || tail -n 40 "$log"
    echo "$1"
    exit 1
}

check_start() {
    if [ -z "$pid" ] || kill -0 "$pid" 2>/dev/null; then return; fi
    wait "$pid" || give_up "the start command exited with status $?"
    pid=
}

# Whatever the command leaves behind is adopted by our parent.
nothing_runs() {
    [ -z "$pid" ] && [ "$(cat "/proc/$PPID/task/$PPID/children" 2>/dev/null)" = "$$ " ]
}

pid=
if [ -n "$start" ]; then
    # A log that a build step left would belong to another user.
    (: >"$log") 2>/dev/null || log=/dev/null
    /bin/bash -l -c "$start" >"$log" 2>&1 &
    pid=$!
fi

# The SDKs wait for a port with ss, which few images have.
# shellcheck disable=SC2016
without_ss='ss() {
    cat /proc/net/tcp /proc/net/tcp6 /proc/net/udp /proc/net/udp6 2>/dev/null |
        grep -E ":$(printf %04X "${4#:}") 0+:0000 (0A|07)"
}'
case $ready in
*'ss -Htuln sport = :'*) command -v ss >/dev/null || ready="$without_ss; $ready" ;;
esac

# A plain wait, as the SDKs give a Dockerfile's CMD, is over once there is nothing to wait for.
case ${ready#sleep } in
"$ready" | '' | 0* | *[!0-9]*) ;;
*)
    if [ -n "$start" ]; then
        tenths=$((${ready#sleep } * 10)) ready=
        while [ $((tenths -= 1)) -ge 0 ] && ! nothing_runs; do
            sleep 0.1
            check_start
        done
    fi
    ;;
esac

read_clock
began=$now pause=0.02
until [ -z "$ready" ] || said=$(/bin/bash -l -c "$ready" 2>&1); do
    check_start
    read_clock
    [ $((now - began)) -lt "$limit" ] ||
        give_up "the ready command still failed after $limit seconds${said:+: $said}"
    [ $((now - began)) -lt 3 ] || pause=0.25
    sleep $pause
done
check_start
[ ! -s "$log" ] || tail -n 200 "$log"
