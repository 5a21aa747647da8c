# shellcheck shell=bash

# QEMU's microvm machine exists for x86 alone.
[[ $(dpkg --print-architecture) == amd64 ]] || exit 0
apt-get install -y --no-install-recommends qemu-system-x86

# Installing the kernel's package would also make an initramfs, which nothing here uses.
cd /tmp || exit
package=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2 }')
apt-get download "$package"
dpkg-deb --extract "$package"_*.deb kernel
mv kernel/boot/vmlinuz-* /boot/vmlinuz
mv kernel/boot/config-* /boot/config
mv kernel/usr/lib/modules /usr/lib
depmod "$(ls /usr/lib/modules)"
apt-get clean
