#!/bin/bash
# A host of its own, with no scheduler: loopback only, named head.lab.test. Run as root.
#
#   up DIR           start
#   run DIR CMD...   run a command inside
#   down DIR         stop everything that was started inside
set -eu
[ $# -ge 2 ] || { sed -n '2,6s/^# \?//p' "$0" >&2; exit 2; }
self=$(realpath "$0") verb=$1 dir=$(realpath -m "$2"); shift 2
export PATH=/usr/sbin:/usr/bin:/sbin:/bin

await() { for _ in $(seq 3000); do "$@" && return; sleep 0.05; done; echo "gave up on: $*" >&2; return 1; }
alive() { [ -s "$dir/pid" ] && grep -qzxF "$dir" "/proc/$(<"$dir/pid")/cmdline" 2>/dev/null; }
gone() { ! alive; }

case $verb in
  up)
    mkdir -p -m 755 "$dir"
    setsid unshare -numpf --kill-child "$self" _boot "$dir" </dev/null &>"$dir/log" &
    await test -e "$dir/ready" ;;
  _boot) # PID 1 of the namespaces: when it ends, so does everything else
    read -r pid _ </proc/self/stat # still the outer /proc
    echo "$pid" >"$dir/pid"
    mount -t proc proc /proc
    ip link set lo up
    hostname head.lab.test
    echo '127.0.0.1 head.lab.test head localhost' >"$dir/hosts"
    chmod 644 "$dir/hosts"
    mount --bind "$dir/hosts" /etc/hosts
    touch "$dir/ready"
    while :; do sleep 3600; done ;;
  run) alive && exec nsenter -t "$(<"$dir/pid")" -n -u -m -p -- env --chdir="$PWD" "$@" ;;
  down) if alive; then kill -KILL "$(<"$dir/pid")"; await gone; fi ;;
esac
