#!/bin/sh
# Usage, in a mount namespace of its own: with-devices.sh SCRATCH COMMAND...
# Replaces /dev with one that has stand-in GPU nodes: null devices that belong to two odd groups.
set -eu
dev=$1
shift
mkdir -p "$dev"
mount -t tmpfs -o mode=755 tmpfs "$dev"
mkdir "$dev/pts" "$dev/shm" "$dev/dri"
for name in null zero full random urandom tty ptmx fuse fd stdin stdout stderr; do
    [ ! -e "/dev/$name" ] || cp -a "/dev/$name" "$dev/"
done
mount --bind /dev/pts "$dev/pts"
for node in kfd:4242 dri/renderD128:4343 dri/renderD129:4343; do
    mknod -m 660 "$dev/${node%:*}" c 1 3
    chgrp "${node#*:}" "$dev/${node%:*}"
done
mount --move "$dev" /dev
exec "$@"
