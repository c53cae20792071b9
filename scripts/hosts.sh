#!/usr/bin/env bash
# Three hosts on one machine: network namespaces on a bridge, with no route
# out. Needs root, iproute2 and Debian's Open MPI.
#
#   hosts.sh up
#   hosts.sh mpirun 1,2,3 [MPIRUN-FLAG...] PROGRAM [ARG...]   ranks on each host
#   hosts.sh pair -n RANKS PROGRAM [ARG...]                   half on each of two, which have a core each
#   hosts.sh down
#
# $TUTTI_TEST_NAME (tutti) prefixes the namespaces, so that sets can coexist.
set -euo pipefail
name=${TUTTI_TEST_NAME:-tutti}
subnet=10.77.0
self=$(realpath "$0")

up() {
  ip netns add "$name-switch"
  ip -n "$name-switch" link add bridge0 up type bridge
  for host in 1 2 3; do
    ip netns add "$name-host$host"
    ip -n "$name-switch" link add "port$host" up master bridge0 type veth peer name eth0 netns "$name-host$host"
    ip -n "$name-host$host" address add "$subnet.$host/24" dev eth0
    ip -n "$name-host$host" link set eth0 up
    ip -n "$name-host$host" link set lo up
  done
}

down() {
  for namespace in "$name"-{host1,host2,host3,switch}; do
    ip netns delete "$namespace" 2>/dev/null || true
  done
}

# on ADDRESS COMMAND... runs a command on a host, under that host's name.
on() {
  local host=host${1##*.}
  shift
  exec ip netns exec "$name-$host" unshare --uts sh -c 'hostname "$0" && exec "$@"' "$host" "$@"
}

mpirun() {
  local hosts=() total=0 counts count
  IFS=, read -ra counts <<<"$1"
  shift
  for count in "${counts[@]}"; do
    hosts+=("$subnet.$((${#hosts[@]} + 1)):$count")
    total=$((total + count))
  done
  export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  # Each host believes that it has the cores to itself, so say when it has not.
  on "$subnet.1" mpirun.openmpi -n "$total" --host "$(IFS=, && echo "${hosts[*]}")" --bind-to none \
    --mca mpi_yield_when_idle $((total > $(nproc))) \
    --mca plm_rsh_agent "$self shell" --mca plm_rsh_no_tree_spawn 1 --mca pml ob1 --mca btl self,vader,tcp \
    --mca btl_tcp_if_include "$subnet.0/24" --mca oob_tcp_if_include "$subnet.0/24" "$@"
}

pair() {
  mpirun "$(($2 / 2)),$(($2 / 2))" sh -c 'exec taskset -c $((2 * OMPI_COMM_WORLD_RANK / OMPI_COMM_WORLD_SIZE)) "$@"' sh "${@:3}"
}

case ${1:-} in
up | down | mpirun | pair) "$@" ;;
shell) on "$2" sh -c "${*:3}" ;; # what mpirun takes for ssh
*)
  echo "usage: hosts.sh up | mpirun RANKS,RANKS[,RANKS] PROGRAM [ARG...] | pair -n RANKS PROGRAM [ARG...] | down" >&2
  exit 2
  ;;
esac
