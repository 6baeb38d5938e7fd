#!/bin/sh
# Creates the daemon's user and directories, and installs its unit and configuration.
# Run it as root, and again after each upgrade: an existing configuration is kept.
# With DESTDIR set, it installs into that root file system.
set -eu
source_directory=$(dirname "$0")
root=${DESTDIR:-}

if [ "$(id -u)" != 0 ]; then
    echo "install.sh: run it as root" >&2
    exit 2
fi

install -d "$root/etc/mrtune" "$root/etc/systemd/system" "$root/etc/sysusers.d" "$root/var/lib"
echo 'u mrtune - "mrtune daemon" /var/lib/mrtune' >"$root/etc/sysusers.d/mrtune.conf"
systemd-sysusers ${root:+--root="$root"} mrtune.conf
systemd-tmpfiles ${root:+--root="$root"} --create - <<DIRECTORIES
d /var/lib/mrtune 0700 mrtune mrtune
d /var/lib/mrtune-published 0755 mrtune mrtune
d /var/lib/mrtune-report 0750 mrtune mrtune
DIRECTORIES

install -m 644 "$source_directory/mrtune.service" "$root/etc/systemd/system/"
[ -e "$root/etc/mrtune/mrtune.yaml" ] ||
    install -m 644 "$source_directory/mrtune.yaml" "$root/etc/mrtune/"

echo "Installed. Edit /etc/mrtune/mrtune.yaml, then:"
echo "  systemctl daemon-reload && systemctl enable --now mrtune"
