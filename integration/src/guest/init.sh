#!/bin/sh
# The guest's only start-up script.
set -e
export PATH=/usr/sbin:/usr/bin
mount -t devtmpfs none /dev
mount -t proc none /proc
mount -t sysfs none /sys
busybox depmod
busybox modprobe -a virtio_pci virtio_blk virtio_net crc32c_generic dm_thin_pool dm_snapshot

# lsblk takes serials and filesystem types from udev.
/usr/lib/systemd/systemd-udevd --daemon --resolve-names=never
udevadm trigger --settle --subsystem-match=block

# The address that QEMU forwards the host's port to.
busybox ifconfig eth0 10.0.2.15 up
echo 'The guest is ready'
exec busybox nc -ll -p 23 -e /bin/sh
