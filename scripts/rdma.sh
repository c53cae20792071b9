#!/usr/bin/env bash
# Runs a job over real verbs: Debian's Open MPI on UCX, on a Soft-RoCE device in
# an emulated x86-64 machine that has no network. Needs an x86-64 host, but
# neither root nor KVM.
#
#   rdma.sh -n 2 PROGRAM [ARG...]
#   rdma.sh --installed      succeeds if install-mpi.sh has installed all it needs
#
# The job gets this environment, and its output and status are this script's;
# 125 means that the machine failed. It sees /usr, /etc and PROGRAM's folder,
# read-only, and starts in that folder.
set -euo pipefail

kernel=$(printf '%s\n' /boot/vmlinuz-*-amd64 | grep -v -e -cloud- | sort -V | tail -n 1) || true
modprobe=/sbin/modprobe

installed() {
  [[ $(uname -m) == x86_64 && -r $kernel && -x $modprobe && -e /etc/libibverbs.d/rxe.driver ]] &&
    hash qemu-system-x86_64 busybox rdma mpirun.openmpi 2>/dev/null
}

if [[ ${1:-} == --installed ]]; then
  installed
  exit
elif (($# < 3)) || [[ $1 != -n ]]; then
  echo "usage: rdma.sh -n RANKS PROGRAM [ARG...]" >&2
  exit 2
elif ! installed; then
  echo "rdma.sh: needs an x86-64 host and the packages of 'install-mpi.sh debian'" >&2
  exit 125
elif ! program=$(type -P "$3"); then
  echo "rdma.sh: $3: no such program" >&2
  exit 127
fi
folder=$(realpath "$(dirname "$program")")
job=(mpirun.openmpi --oversubscribe --bind-to none -n "$2" "$folder/${program##*/}" "${@:4}")

# Ranks on one machine would otherwise share memory.
export TUTTI_TRANSPORT=${TUTTI_TRANSPORT:-mpi}
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_pml=ucx OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any OMPI_MCA_btl=self OMPI_MCA_osc=ucx
export UCX_TLS=rc_verbs,ud_verbs,self UCX_NET_DEVICES=rxe0:1 UCX_IB_GID_INDEX=1 UCX_UD_VERBS_ETH_DGID_CHECK=n
# UCX would copy most messages on so slow a device, and register nothing of ours.
export UCX_RNDV_THRESH=${UCX_RNDV_THRESH:-8192} UCX_ZCOPY_THRESH=${UCX_ZCOPY_THRESH:-4096}

work=$(mktemp -d)
machine=
trap '[[ -z $machine ]] || kill "$machine" 2>/dev/null; rm -rf "$work"' EXIT
root=$work/root
mkdir -p "$root"/{boot,dev,etc,proc,run,sys,tmp,usr}
cp "$(type -P busybox)" "$root/boot/busybox"
for name in bin sbin lib lib64; do
  ln -s "usr/$name" "$root/$name"
done
"$modprobe" --set-version "${kernel#*vmlinuz-}" --show-depends --all \
  virtio_pci 9pnet_virtio 9p dummy crc32_generic rdma_rxe ib_uverbs |
  awk '$1 == "insmod" && !seen[$2]++ { print $2 }' >"$root/boot/modules"
xargs cp -t "$root/boot" <"$root/boot/modules"
echo "$folder" >"$root/boot/folder"
{
  export -p
  printf 'export TMPDIR=/run HOME=/run\ncd %q && exec' "$folder"
  printf ' %q' "${job[@]}"
} >"$root/boot/job"

# The serial ports are the console, the job's two outputs and its status. If a
# command fails, the kernel panics and the emulator ends without a status.
cat >"$root/init" <<'EOF'
#!/boot/busybox sh
set -e
busybox() { /boot/busybox "$@"; }
share() { busybox mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 "$@"; }
busybox mount -t proc proc /proc
busybox mount -t sysfs sysfs /sys
busybox mount -t devtmpfs dev /dev
while read -r module; do
  busybox insmod "/boot/${module##*/}"
done </boot/modules
folder=$(busybox cat /boot/folder)
busybox mkdir -p /dev/shm "$folder"
share program "$folder"
share usr /usr
share etc /etc
busybox hostname localhost
busybox ip link set lo up
/bin/ip link add d0 up mtu 9000 type dummy
busybox ip address add 10.77.1.1/24 dev d0
/usr/bin/rdma link add rxe0 type rxe netdev d0
ulimit -l unlimited
for port in 1 2 3; do
  busybox stty -F /dev/ttyS$port raw 115200
done
status=0
/bin/bash /boot/job </dev/null >/dev/ttyS1 2>/dev/ttyS2 || status=$?
echo $status >/dev/ttyS3
busybox reboot -f
EOF
chmod +x "$root/init"
(cd "$root" && find . | busybox cpio -o -H newc 2>/dev/null) >"$work/initramfs"

# Pipes, because qemu would truncate an output that is a file.
exec 3> >(cat)
copiers=($!)
exec 4> >(cat >&2)
copiers+=($!)
share=local,security_model=none,readonly=on,multidevs=remap
qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 2G -nic none -nodefaults -display none -no-reboot \
  -kernel "$kernel" -initrd "$work/initramfs" -append 'console=ttyS0 quiet panic=-1 mitigations=off' \
  -virtfs "$share,mount_tag=usr,path=/usr" -virtfs "$share,mount_tag=etc,path=/etc" \
  -virtfs "$share,mount_tag=program,path=${folder//,/,,}" \
  -serial "file:$work/console" -serial file:/dev/fd/3 -serial file:/dev/fd/4 -serial "file:$work/status" &
machine=$!
exec 3>&- 4>&-
wait "$machine" "${copiers[@]}"
machine=

if [[ ! -s $work/status ]]; then
  echo "rdma.sh: the machine stopped before the job ended" >&2
  cat "$work/console" >&2 || true
  exit 125
fi
exit "$(<"$work/status")"
