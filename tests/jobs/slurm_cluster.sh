#!/usr/bin/env bash
# Runs a command beside a Slurm of two nodes. Start it in new user, PID, network and UTS namespaces.
set -euo pipefail
PATH=$PATH:/usr/sbin
export SLURM_CONF=$PWD/slurm/slurm.conf
mkdir slurm
hostname head
ip link set lo up
# Slurm resolves only the kinds of address that some interface has.
ip link add here type veth peer name there
ip address add 10.9.0.1/24 dev here
ip link set here up
ip link set there up
echo "10.9.0.1 head alpha beta" >slurm/hosts
mount --bind slurm/hosts /etc/hosts
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=head
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
StateSaveLocation=$PWD/slurm
SlurmctldPidFile=$PWD/slurm/head.pid
SlurmdSpoolDir=$PWD/slurm/%n
SlurmdPidFile=$PWD/slurm/%n.pid
MailProg=/bin/true
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
KillWait=5
NodeName=alpha Port=7001 CPUs=4
NodeName=beta Port=7002 CPUs=4
PartitionName=all Nodes=ALL Default=YES
END
# A user namespace has one group, and refuses the calls that would set it again.
echo 'int setgroups() { return 0; } int initgroups() { return 0; }' |
  gcc -shared -xc - -o slurm/one_group.so
LD_PRELOAD=$PWD/slurm/one_group.so slurmctld -D >slurm/head.log 2>&1 &
for node in alpha beta; do
  LD_PRELOAD=$PWD/slurm/one_group.so \
    unshare --uts sh -c "hostname $node && exec slurmd -D -N $node" >"slurm/$node.log" 2>&1 &
done
until [[ $(sinfo -h -t idle -o %D) == 2 ]]; do
  ((SECONDS < 40)) || { cat slurm/*.log >&2 && exit 1; }
  sleep 0.2
done
"$@"
