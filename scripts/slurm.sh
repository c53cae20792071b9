#!/usr/bin/env bash
# A Slurm cluster of one node, in a network namespace with no route out. Needs
# root, iproute2 and slurm-wlm.
#
#   slurm.sh up
#   slurm.sh srun --mpi=pmix -n 4 PROGRAM [ARG...]
#   slurm.sh down
#
# $TUTTI_TEST_NAME (tutti) names the namespace and the folder under /run.
set -euo pipefail
name=${TUTTI_TEST_NAME:-tutti}-slurm
state=/run/$name
export SLURM_CONF=$state/slurm.conf

up() {
  ip netns add "$name"
  ip -n "$name" link set lo up
  # Slurm resolves no name, not even localhost, without one other address.
  ip -n "$name" address add 10.77.1.1/32 dev lo
  mkdir -m 755 "$state" "$state/controller" "$state/node"
  # No authentication: only root can enter the namespace.
  cat >"$SLURM_CONF" <<END
ClusterName=tutti
SlurmctldHost=localhost
AuthType=auth/none
CredType=cred/none
SlurmUser=root
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=node NodeHostname=localhost CPUs=64
PartitionName=all Nodes=node Default=YES State=UP
END
  # Nothing here uses cgroups, and the plug-in for version 2 would want systemd.
  echo CgroupPlugin=cgroup/v1 >"$state/cgroup.conf"
  inside slurmctld
  inside slurmd -N node
  for _ in {1..100}; do
    inside srun --immediate true 2>/dev/null && return
    sleep 0.2
  done
  tail "$state"/*.log >&2
  echo "slurm.sh: the node did not come up" >&2
  exit 1
}

inside() { ip netns exec "$name" "$@"; }

down() {
  ip netns pids "$name" 2>/dev/null | xargs -r kill -KILL || true
  ip netns delete "$name" 2>/dev/null || true
  rm -rf "$state"
}

case ${1:-} in
up | down) "$1" ;;
srun)
  export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader UCX_TLS=self,sm
  exec ip netns exec "$name" "$@"
  ;;
*)
  echo "usage: slurm.sh up | srun [FLAG...] PROGRAM [ARG...] | down" >&2
  exit 2
  ;;
esac
