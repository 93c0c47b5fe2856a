#!/busybox sh
# A guest's first process: makes the host's files its root, under a layer in memory that takes the writes.
# shellcheck shell=dash
set -e

for module in /*.ko; do
    /busybox insmod "$module"
done

/busybox mkdir /host /layer /guest
/busybox mount -t 9p -o ro,trans=virtio,version=9p2000.L,msize=512000,cache=loose host /host
/busybox mount -t tmpfs layer /layer
/busybox mkdir /layer/changes /layer/work
/busybox mount -t overlay -o lowerdir=/host,upperdir=/layer/changes,workdir=/layer/work root /guest

/busybox mount -t proc proc /guest/proc
/busybox mount -t sysfs sysfs /guest/sys
/busybox mount -t devtmpfs devices /guest/dev
/busybox mkdir /guest/dev/rig
/busybox cp /agent /job /guest/dev/rig
exec /busybox switch_root /guest /bin/bash /dev/rig/agent
