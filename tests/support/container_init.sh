#!/bin/sh
# Usage: container_init.sh LOWER_DIRECTORY WORK_DIRECTORY [SOURCE TARGET]...
# Runs as PID 1 of new namespaces. Builds a root file system from an overlay on LOWER_DIRECTORY,
# binds each SOURCE read-only at TARGET, and becomes systemd. The mounts end with the namespace.
set -eu
[ $$ = 1 ] || { echo "$0 must run as PID 1 of a new namespace" >&2; exit 2; }
lower=$1 work=$2
shift 2
root=$work/root

mount -t tmpfs -o mode=755 tmpfs "$work"
mkdir "$root" "$work/upper" "$work/overlay"
mount -t overlay -o "lowerdir=$lower,upperdir=$work/upper,workdir=$work/overlay" overlay "$root"

bind_read_only() {
    mount --bind "$1" "$2"
    mount -o remount,bind,ro "$2"
}

# The kernel's settings are shared with the host, so systemd must not change them.
mount -t proc proc "$root/proc"
bind_read_only "$root/proc/sys" "$root/proc/sys"
mount -t sysfs -o ro sysfs "$root/sys"
mount -t cgroup2 cgroup2 "$root/sys/fs/cgroup"
mount -t tmpfs -o mode=755 tmpfs "$root/run"
mount -t tmpfs -o mode=755 tmpfs "$root/dev"
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty "$root/dev"
mkdir "$root/dev/pts"
mount -t devpts -o newinstance,ptmxmode=666 devpts "$root/dev/pts"
ln -s pts/ptmx "$root/dev/ptmx"

while [ $# -gt 0 ]; do
    mkdir -p "$root$2"
    bind_read_only "$1" "$root$2"
    shift 2
done

ip link set lo up
hostname localhost
cd "$root"
pivot_root . mnt
umount --lazy /mnt
exec setpriv --bounding-set=-net_admin,-sys_time,-sys_module,-sys_boot,-sys_rawio \
    env -i container=other /lib/systemd/systemd
