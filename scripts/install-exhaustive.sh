#!/bin/sh
# Installs what the exhaustive tests need: Java 8, the jars of Hive, Pig and Sqoop, pydoop, and a
# root file system with systemd. Run it after `make test`. It skips what is already installed.
set -eu
cd "$(dirname "$0")/.."
bin=$PWD/.venv/bin
cache=${XDG_CACHE_HOME:-$HOME/.cache}/mrtune

fail() {
    printf '%s\n' "$@" >&2
    exit 1
}

has_java_8() {
    "$bin/python" -c 'from connectors.sandbox.java import find_java_8; find_java_8()' 2>/dev/null
}

install_java_8() {
    conda=$(command -v micromamba || command -v mamba || command -v conda) || fail \
        "Hadoop 2 needs Java 8. There is none here, and no micromamba or conda to fetch it." \
        "Install one of these, then run make again:" \
        "  sudo apt-get install openjdk-8-jdk-headless   (Ubuntu; Debian has none)" \
        "  sudo dnf install java-1.8.0-openjdk-devel" \
        "  micromamba, from https://mamba.readthedocs.io" \
        "Or unpack any JDK 8 as $cache/java-8."
    echo "Installing Java 8 in $cache/java-8"
    "$conda" create --yes --quiet --prefix "$cache/java-8" --channel conda-forge openjdk=8
}

fetch_front_ends() {
    echo "Fetching Hive, Pig and Sqoop into $cache/front-ends"
    rm -rf "$cache/front-ends"
    mvn --batch-mode --quiet --file tests/exhaustive/pom.xml dependency:copy-dependencies \
        -DincludeScope=runtime -DoutputDirectory="$cache/front-ends"
    cp tests/exhaustive/pom.xml "$cache/front-ends" # last, so that it marks a complete download
}

install_compiler() {
    packages="g++ libtirpc-dev"
    command -v apt-get >/dev/null || fail \
        "pydoop's build needs g++ and libtirpc's headers. On Fedora and RHEL:" \
        "  sudo dnf install gcc-c++ libtirpc-devel"
    as_root=
    [ "$(id -u)" = 0 ] || as_root=sudo
    $as_root apt-get update && $as_root apt-get install -y --no-install-recommends $packages ||
        fail "Run this, then make again:" "  sudo apt-get install $packages"
}

can_compile() {
    command -v g++ >/dev/null && [ -d /usr/include/tirpc ]
}

# pydoop 2.0.0 builds only with an old setuptools, and against Hadoop 2. It then runs on 3 too.
build_pydoop() {
    echo "Building pydoop"
    work=$(mktemp -d)
    export MRTUNE_HOME="$work/state"
    trap '"$bin/mrtune" sandbox down >/dev/null; rm -rf "$work"' EXIT
    "$bin/python" -m venv "$work/venv"
    "$work/venv/bin/pip" install --quiet --disable-pip-version-check 'setuptools<80' wheel
    "$bin/mrtune" sandbox up --hadoop 2.10 >/dev/null
    CPATH=/usr/include/tirpc LDFLAGS='-Wl,--no-as-needed -ltirpc' \
        "$bin/mrtune" sandbox exec -- sh -ec 'cd "$1"
            PATH=$1/venv/bin:$JAVA_HOME/bin:$PATH
            export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1
            pip download --no-build-isolation --no-deps pydoop==2.0.0
            tar xf pydoop-2.0.0.tar.gz
            "$2/patch-pydoop.sh" pydoop-2.0.0
            pip wheel --no-build-isolation --no-deps ./pydoop-2.0.0' sh "$work" "$PWD/scripts"
    "$bin/pip" install --quiet --disable-pip-version-check --no-deps "$work"/pydoop-*.whl
}

[ -x "$bin/mrtune" ] || fail "Run \`make test\` first."
has_java_8 || install_java_8
cmp -s tests/exhaustive/pom.xml "$cache/front-ends/pom.xml" || fetch_front_ends
if ! "$bin/pip" show --quiet pydoop 2>/dev/null; then
    can_compile || install_compiler
    build_pydoop
fi
# Without root, the tests that need systemd or a slow disk are skipped.
if [ "$(id -u)" = 0 ]; then
    scripts/install-system-packages.sh "$bin/python" debootstrap nbdkit libnbd-bin fuse3
    "$bin/python" -m tests.support.systemd_container
fi
