#!/bin/sh
# What the node needs at every boot, before containerd.
set -eu
modprobe -a virtio_pci virtio_net virtio_rng overlay br_netfilter nf_conntrack
busybox ip address add 10.0.2.15/24 dev eth0
busybox ip link set eth0 up
busybox ip route add default via 10.0.2.2
echo 1 >/proc/sys/net/ipv4/ip_forward
# QEMU answers no address but the node's own.
iptables -t nat -A POSTROUTING -s 10.244.0.0/24 -o eth0 -j MASQUERADE

# Every container gets the programs as a mount: see images.rs.
programs='{"destination": "/usr/local/bin", "source": "/opt/programs", "type": "bind", "options": ["bind", "ro"]}'
ctr oci spec | sed "s|\"mounts\": \\[|&$programs,|" >/run/container.json
