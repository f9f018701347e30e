#!/usr/bin/env bash
# Builds localhost/toolcrib-test-busybox and -python from Debian's own files, so that no test
# pulls an image. Run it as root, with podman, busybox-static and python3 installed.
set -euo pipefail

tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT
import_as() {
    tar -C "$tree" -c . | podman import -q -c 'ENV PATH=/usr/bin' - "localhost/toolcrib-test-$1" >/dev/null
}

chmod 755 "$tree"
mkdir -p "$tree"/etc "$tree"/usr/{bin,lib,lib64}
mkdir -m 1777 "$tree/tmp"
for folder in bin lib lib64; do ln -s "usr/$folder" "$tree/$folder"; done
cp /bin/busybox "$tree/bin/"
chroot "$tree" /bin/busybox --install -s /bin
import_as busybox

library=$(/usr/bin/python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')
cp -a "$library" "$tree/usr/lib/"
cp --remove-destination /usr/bin/{python3,bash} "$tree/bin/"
ln -s python3 "$tree/bin/python"
# The second list is for the compiled wheels that a worker borrows from the host.
{
    ldd /usr/bin/{python3,bash} "$library"/lib-dynload/*.so | grep -o '/lib[^ ]* (' | tr -d ' ('
    ls /lib/*-linux-gnu/lib{gcc_s.so.1,stdc++.so.6,{dl.so.2,rt.so.1,pthread.so.0}}
} | sort -u | xargs cp -L --parents -t "$tree/usr"
import_as python
