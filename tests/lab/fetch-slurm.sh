#!/bin/bash
# fetch-slurm.sh SUITE: unpacks that Debian suite's Slurm, with its libraries, into $SLURM_LAB_CACHE/SUITE/root (/var/cache/slurm-lab).
# Nothing is installed. trixie has 24.11. sid has the newest and moves, so CI must not depend on it.
set -eu
suite=$1 base=${SLURM_LAB_CACHE:-/var/cache/slurm-lab}/$1
umask 022; mkdir -p "$base"; cd "$base"
exec 9>lock; flock 9
[ ! -e done ] || exit 0
rm -rf apt root; mkdir -p apt/{lists,archives}/partial root; : >apt/status
. /etc/os-release
: "${DEBIAN_MIRROR:=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $VERSION_CODENAME" | head -1)}"
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${DEBIAN_MIRROR:?set it to a Debian mirror} $suite main" >apt/list
printf '#clear APT::Update::%s;\n' Post-Invoke Post-Invoke-Success >apt/conf # the system's hooks would act on the system's state
apt=(apt-get -qq -c "$PWD/apt/conf" -o Dir::Etc::sourcelist="$PWD/apt/list" -o Dir::Etc::sourceparts=- -o Dir::State="$PWD/apt"
  -o Dir::State::status="$PWD/apt/status" -o Dir::Cache="$PWD/apt" -o APT::Update::Error-Mode=any -o Acquire::Retries=3)
"${apt[@]}" update
"${apt[@]}" install -y --download-only --no-install-recommends slurmctld slurmd slurm-client slurmdbd slurm-wlm-mysql-plugin patchelf
for f in apt/archives/{slurm,lib,patchelf,zlib,openssl}*.deb; do dpkg-deb -x "$f" root; done
lib=$(dirname "$PWD"/root/usr/lib/*/libc.so.6); loader=$(echo "$lib"/ld-linux*.so.?)
patchelf=("$loader" --library-path "$lib" "$PWD/root/usr/bin/patchelf" --force-rpath --set-rpath "$lib:$lib/slurm-wlm")
for f in "$lib"/slurm-wlm/*.so; do "${patchelf[@]}" "$f"; done
for f in root/usr/bin/s* root/usr/sbin/slurm*; do
  [ -L "$f" ] || ! "$loader" --verify "$f" 2>/dev/null || "${patchelf[@]}" --set-interpreter "$loader" "$f"
done
rm -f apt/archives/*.deb; chmod -R a+rX,ug-s .; touch done
