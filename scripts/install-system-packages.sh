#!/bin/sh
# Installs whichever of a JDK, Maven and Python's venv is missing, or says how to.
# Any further arguments are Debian packages to install too.
set -eu
python=$1
shift

if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null; then
    echo "mrtune needs Python 3.14. Install it, or name it to make with PYTHON=." >&2
    exit 1
fi

has_java() {
    "${JAVA_HOME:+$JAVA_HOME/bin/}javac" -version 2>&1 | grep -Eq 'javac (1[7-9]|2[0-5])'
}

missing=
has_java || missing=" openjdk-25-jdk-headless"
command -v mvn >/dev/null || missing="$missing maven"
"$python" -c 'import ensurepip' 2>/dev/null || missing="$missing ${python##*/}-venv"
has_headers='import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")'
[ $# = 0 ] || "$python" -c "$has_headers" 2>/dev/null || missing="$missing ${python##*/}-dev"
for package; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
        missing="$missing $package"
done
[ -n "$missing" ] || exit 0

# Debian 12 has no Java 25, but the sandbox also runs on 17.
choose_java() {
    if apt-cache show openjdk-17-jdk-headless >/dev/null 2>&1 &&
        ! apt-cache show openjdk-25-jdk-headless >/dev/null 2>&1; then
        missing=$(echo "$missing" | sed s/openjdk-25/openjdk-17/)
    fi
}

install_packages() {
    as_root=
    [ "$(id -u)" = 0 ] || as_root=sudo
    $as_root apt-get update || return
    choose_java
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $missing
}

if ! command -v apt-get >/dev/null; then
    echo "Install JDK 25 and Maven, then run make again. On Fedora and RHEL:" >&2
    echo "  sudo dnf install java-25-openjdk-devel maven" >&2
    [ $# = 0 ] || echo "The tests also need your system's equivalents of: $*" >&2
    exit 1
fi
choose_java
echo "Installing$missing"
if ! install_packages; then
    echo "Could not install them. Run this, then make again:" >&2
    echo "  sudo apt-get install$missing" >&2
    exit 1
fi
if ! has_java; then
    echo "Another Java is first on PATH. Set JAVA_HOME to a JDK 17 to 25 under /usr/lib/jvm, then make again." >&2
    exit 1
fi
