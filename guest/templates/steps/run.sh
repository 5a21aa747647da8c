# shellcheck shell=sh
# The RUN step. Usage: run.sh COMMAND
/bin/bash -l -c "$1"
status=$?

# What the command left running holds its output open, and so would keep the step from ending.
# Our parent adopts all of it, a generation at a time.
exec >/dev/null 2>&1
for _ in 1 2 3 4 5 6 7 8 9 10; do
    read -r children <"/proc/$PPID/task/$PPID/children"
    [ "$children" != $$ ] || break
    for pid in $children; do
        [ "$pid" = $$ ] || kill -9 "$pid" || sudo -n /bin/sh -c "kill -9 $pid"
    done
    sleep 0.05
done
exit $status
