#!/bin/bash
# An HTCondor pool of its own: loopback only, in network, mount, UTS and PID namespaces. Run as root.
#
#   fetch            get the programs; `up` does so too if they are missing
#   up DIR           start, in a new or empty DIR with a short path that everyone can read
#   run DIR CMD...   run a command inside
#   down DIR         stop everything; DIR and its logs stay
#
#   head.lab   collector, negotiator and a schedd       sub2.lab   a second schedd
#   node1.lab  16 CPUs, 64000 MB, partitionable
#   node2.lab   8 CPUs, 32000 MB, partitionable, and a backfill slot for jobs with +Backfill=true
#   node3.lab   4 CPUs,  8000 MB, in four static slots
#   node4.lab   8 CPUs, 32000 MB, partitionable
#   gpu1.lab    8 CPUs, 32000 MB, partitionable, with fake cards: 2 A100 and 2 V100
#   gpu2.lab    8 CPUs, 32000 MB, the same
#
# Users: user1 to user4. Groups: proj1, proj2, and capped with a quota of 2 CPUs. The concurrency
# limit solver is 2. A drain waits for jobs, and a startd that was stopped is absent.
# Each host is a condor_master with the configuration DIR/etc/HOST, and DIR/HOST/{log,pid}.
set -eu
usage() { sed -n '2,7s/^# \?//p' "$0" >&2; exit 2; }
R=${HTCONDOR_LAB_CACHE:-/var/cache/gmond-batch-htcondor}/root
HOSTS='head sub2 node1 node2 node3 node4 gpu1 gpu2'

await() { for _ in $(seq 1500); do "$@" &>/dev/null && return; sleep 0.2; done; echo "gave up on: $*" >&2; return 1; }
alive() { [ -s "$D/pid" ] && grep -qzxF "$D" "/proc/$(<"$D/pid")/cmdline" 2>/dev/null; }
gone() { ! alive; }
ads() { [ "$(condor_status "$2" -af Name | wc -l)" = "$1" ]; }

# Debian 12 has no HTCondor. So Debian 13's is unpacked into a cache with its libraries, by an apt
# with a state of its own, and its programs are pointed at those. Nothing is installed.
fetch() (
  umask 022
  mkdir -p "${R%/*}"; cd "${R%/*}"
  exec 9>lock; flock 9
  [ ! -e done ] || exit 0
  rm -rf apt root; mkdir -p apt/{lists,archives}/partial root; : >apt/status
  keys=/usr/share/keyrings/debian-archive-keyring.gpg
  . /etc/os-release # the mirror is the one that this system uses
  : "${DEBIAN_MIRROR:=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $VERSION_CODENAME" | head -1)}"
  echo "deb [signed-by=$keys] ${DEBIAN_MIRROR:?set it to a Debian mirror} trixie main" >apt/list
  # The system's hooks would act on the system's state.
  printf '#clear APT::Update::%s;\n' Post-Invoke Post-Invoke-Success >apt/conf
  apt=(apt-get -qq -c "$PWD/apt/conf" -o Dir::Etc::sourcelist="$PWD/apt/list" -o Dir::Etc::sourceparts=-
    -o Dir::State="$PWD/apt" -o Dir::State::status="$PWD/apt/status" -o Dir::Cache="$PWD/apt"
    -o APT::Update::Error-Mode=any -o Acquire::Retries=3)
  "${apt[@]}" update
  "${apt[@]}" install -y --download-only --no-install-recommends condor patchelf
  for f in apt/archives/{condor,lib,patchelf,zlib,openssl}*.deb; do dpkg-deb -x "$f" root; done
  lib=$(dirname "$R"/usr/lib/*/libc.so.6); loader=$(echo "$lib"/ld-linux*.so.?)
  patchelf=("$loader" --library-path "$lib" "$R/usr/bin/patchelf" --force-rpath
    --set-rpath "$lib:$R/usr/lib:$R/usr/lib/condor")
  find root/usr -type f -path '*condor*' ! -path '*/python3*' ! -path '*/share/*' | while read -r f; do
    "$loader" --verify "$f" 2>/dev/null || [ $? = 2 ] || continue # 2: a library; 1: a script, or static
    case $f in *.so*) "${patchelf[@]}" "$f" ;; *) "${patchelf[@]}" --set-interpreter "$loader" "$f" ;; esac
  done
  CONDOR_CONFIG=ONLY_ENV "$R/usr/bin/condor_version" >/dev/null
  rm -rf apt; chmod -R a+rX,ug-s .; touch done
)

host() { printf '%s\n' "include : $D/etc/common" "LOCAL_DIR = $D/$1" "NETWORK_HOSTNAME = $1.lab" "DAEMON_LIST = MASTER $2" "${@:3}" >"$D/etc/$1"; }

configure() {
  local i whole=('SLOT_TYPE_1 = 100%' 'SLOT_TYPE_1_PARTITIONABLE = true' 'NUM_SLOTS_TYPE_1 = 1')
  mkdir -p "$D"/{etc,bin,home,tmp}; chmod 755 "$D"; chmod 1777 "$D"/{home,tmp}
  ln -s "$R"/usr/{bin,sbin}/condor_* "$D/bin/"; ln -s head "$D/etc/condor_config"
  echo "127.0.0.1 localhost" >"$D/etc/hosts"; echo "hosts: files" >"$D/etc/nsswitch.conf"
  for i in $HOSTS; do
    echo "127.0.0.1 $i.lab $i" >>"$D/etc/hosts"; mkdir -p "$D/$i"/{log,spool,execute}; chown -R 61000:61000 "$D/$i"
  done
  for i in passwd group; do grep -v '^condor:' /etc/$i >"$D/etc/$i"; done
  # The tools also look in ~condor, so they find this pool even with an empty environment.
  echo "condor:x:61000:61000::$D/etc:/bin/false" >>"$D/etc/passwd"; echo "condor:x:61000:" >>"$D/etc/group"
  for i in 1 2 3 4; do
    echo "user$i:x:6100$i:6100$i::$D/home:/bin/sh" >>"$D/etc/passwd"; echo "user$i:x:6100$i:" >>"$D/etc/group"
  done
  cat >"$D/etc/gpus" <<'END'
#!/bin/sh
echo 'DetectedGPUs="GPU-aaaa0000, GPU-aaaa0001, GPU-bbbb0002, GPU-bbbb0003"'
for id in aaaa0000 aaaa0001; do echo "GPU_$id=[ id=\"GPU-$id\"; DeviceName=\"NVIDIA A100-SXM4-40GB\"; Capability=8.0; GlobalMemoryMb=40960; ]"; done
for id in bbbb0002 bbbb0003; do echo "GPU_$id=[ id=\"GPU-$id\"; DeviceName=\"Tesla V100-PCIE-16GB\"; Capability=7.0; GlobalMemoryMb=16384; ]"; done
END
  chmod +x "$D/etc/gpus"
  cat >"$D/etc/common" <<END
RELEASE_DIR = $R/usr
LIBEXEC = $R/usr/libexec/condor
ETC = $D/etc
LOCAL_CONFIG_DIR =
REQUIRE_LOCAL_CONFIG_FILE = false
CONDOR_HOST = head.lab
UID_DOMAIN = lab
FILESYSTEM_DOMAIN = lab
TRUST_UID_DOMAIN = true
# Nothing leaves the pool, and the real machine is left alone.
NETWORK_INTERFACE = 127.0.0.1
BIND_ALL_INTERFACES = false
ENABLE_IPV6 = false
USE_SHARED_PORT = false
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE
CONDOR_VIEW_HOST =
FLOCK_TO =
MAIL = /bin/true
SENDMAIL = /bin/true
ENABLE_KERNEL_TUNING = false
DISCARD_SESSION_KEYRING_ON_STARTUP = false
BASE_CGROUP =
MOUNT_UNDER_SCRATCH =
DOCKER =
SINGULARITY =
JAVA =
PREEN =
FILETRANSFER_PLUGINS =
ENABLE_URL_TRANSFERS = false
RUNBENCHMARKS = false
STARTD_CRON_JOBLIST =
LOCAL_DISK_LOCK_DIR = $D/tmp
FS_LOCAL_DIR = $D/tmp
# Everyone may read; users submit; root and condor administer.
SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
SEC_USE_FAMILY_SESSION = false
SEC_READ_AUTHENTICATION = OPTIONAL
SEC_CLIENT_AUTHENTICATION = OPTIONAL
ALLOW_READ = *
ALLOW_WRITE = *
ALLOW_DAEMON = condor@* root@*
ALLOW_NEGOTIATOR = condor@* root@*
ALLOW_ADMINISTRATOR = condor@* root@*
# A schedd that calls the negotiator just as that calls it blocks both for 20 s.
SCHEDD_SEND_RESCHEDULE = false
# Seconds where a real pool takes minutes.
UPDATE_INTERVAL = 3
SCHEDD_INTERVAL = 3
SCHEDD_MIN_INTERVAL = 1
NEGOTIATOR_INTERVAL = 2
NEGOTIATOR_CYCLE_DELAY = 1
NEGOTIATOR_MIN_INTERVAL = 1
NEGOTIATOR_UPDATE_INTERVAL = 3
MASTER_BACKOFF_CONSTANT = 1
CLAIM_WORKLIFE = 0
MAXJOBRETIREMENTTIME = 86400
CONDOR_FSYNC = false
DAGMAN_USE_STRICT = 0
NEGOTIATOR_CONSIDER_PREEMPTION = false
GROUP_NAMES = proj1, proj2, capped
GROUP_QUOTA_proj1 = 12
GROUP_QUOTA_proj2 = 12
GROUP_QUOTA_capped = 2
GROUP_ACCEPT_SURPLUS = true
GROUP_ACCEPT_SURPLUS_capped = false
SOLVER_LIMIT = 2
END
  host head 'COLLECTOR NEGOTIATOR SCHEDD' 'ABSENT_REQUIREMENTS = MyType == "Machine"' 'EXPIRE_INVALIDATED_ADS = true' \
    'COLLECTOR_PERSISTENT_AD_LOG = $(SPOOL)/absent'
  host sub2 SCHEDD
  host node1 STARTD 'NUM_CPUS = 16' 'MEMORY = 64000' "${whole[@]}"
  host node2 STARTD 'NUM_CPUS = 8' 'MEMORY = 32000' "${whole[@]}" "${whole[@]/TYPE_1/TYPE_2}" 'SLOT_TYPE_2_BACKFILL = true' \
    'SLOT_TYPE_2_START = TARGET.Backfill =?= true' 'SLOT_TYPE_2_PREEMPT = size(ResourceConflict ?: "") > 0'
  host node3 STARTD 'NUM_CPUS = 4' 'MEMORY = 8000' 'SLOT_TYPE_1 = cpus=1' 'SLOT_TYPE_1_PARTITIONABLE = false' 'NUM_SLOTS_TYPE_1 = 4'
  host node4 STARTD 'NUM_CPUS = 8' 'MEMORY = 32000' "${whole[@]}"
  for i in gpu1 gpu2; do
    host $i STARTD 'NUM_CPUS = 8' 'MEMORY = 32000' "${whole[@]}" "MACHINE_RESOURCE_INVENTORY_GPUs = $D/etc/gpus"
  done
  for i in node1 node2 node3 node4; do echo 'MACHINE_RESOURCE_GPUs = 0' >>"$D/etc/$i"; done # never a real card
}

boot() { # PID 1 of the namespaces: when it ends, so does everything else
  ip link set lo up; hostname head.lab
  ip addr add 127.0.0.2/8 dev lo # with 127.0.0.1 alone, getaddrinfo says there is no IPv4
  for f in hosts nsswitch.conf passwd group; do mount --bind "$D/etc/$f" "/etc/$f"; done
  for h in $HOSTS; do
    CONDOR_CONFIG=$D/etc/$h condor_master -f -pidfile "$D/$h/pid" &
    [ "$h" != head ] || await condor_status -collector
  done
  await ads 8 -master; await ads 10 -slot; await ads 2 -schedd; await ads 1 -negotiator
  touch "$D/ready"
  while :; do sleep 3600 & wait; done
}

[ "${1-}" != fetch ] || { fetch; exit; }
[ $# -ge 2 ] || usage
SELF=$(realpath "$0") VERB=$1 D=$(realpath -m "$2"); shift 2
export CONDOR_CONFIG=$D/etc/condor_config PATH=$D/bin:/usr/sbin:/usr/bin:/sbin:/bin

case $VERB in
  up)
    [ -z "$(ls -A "$D" 2>/dev/null)" ] || { echo "$D is not empty" >&2; exit 1; }
    umask 022; fetch; configure
    setsid unshare -numpf --mount-proc --kill-child "$SELF" _boot "$D" </dev/null &>"$D/boot.log" &
    await pgrep -P $! && pgrep -P $! >"$D/pid"
    await test -e "$D/ready" || { "$SELF" down "$D"; echo "see $D/boot.log and $D/*/log" >&2; exit 1; } ;;
  run) alive && exec nsenter -t "$(<"$D/pid")" -n -u -m -p -- env --chdir="$PWD" "$@" ;;
  down) if alive; then kill -KILL "$(<"$D/pid")"; await gone; fi; rm -f "$D/pid" ;;
  _boot) boot ;;
  *) usage ;;
esac
