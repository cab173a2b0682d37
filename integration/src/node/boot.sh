#!/bin/busybox sh
# shellcheck shell=dash
# The first program of every boot. The first time, it fills the blank root disk from the two archives.
set -e
export PATH=/usr/sbin:/usr/bin
busybox mkdir -p /dev /root
busybox mount -t devtmpfs none /dev
until [ -b /dev/nvme0n1 ] && [ -b /dev/nvme0n2 ] && [ -b /dev/nvme0n3 ]; do busybox sleep 0.1; done

if ! busybox mount -t ext4 /dev/nvme0n1 /root 2>/dev/null; then
    /usr/sbin/mke2fs -q -F -t ext4 -O ^metadata_csum -E assume_storage_prezeroed=1 /dev/nvme0n1
    busybox mount -t ext4 /dev/nvme0n1 /root
    busybox tar -x -f /dev/nvme0n2 -C /root
    busybox tar -x -f /dev/nvme0n3 -C /root
fi
exec busybox switch_root /root /usr/lib/systemd/systemd
