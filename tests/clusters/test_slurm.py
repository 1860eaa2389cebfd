"""Debian's Slurm, with two nodes in namespaces of their own."""

import shlex

from support import CUWHY, JOBS, verdict_of

NAMESPACES = ["unshare", "-rmnupf", "--mount-proc", "--kill-child"]
# Rank 1 fails. Rank 0 waits for it, until Slurm ends the step.
TASK = """
    cuda = start()
    rank, story = os.environ["SLURM_PROCID"], sys.argv[1]
    cuda.get("cuMemAlloc_v2", 100 * MiB)
    is_restart = "SLURM_RESTART_COUNT" in os.environ
    if rank == "1" and (story == "fails" or is_restart):
        time.sleep(1)
        cuda.get("cuMemAlloc_v2", 2048 * MiB)
    open(f"{story}-{rank}", "w").close()
    time.sleep(300)
"""
SCRIPT = """
    submit() {{ sbatch --parsable -N2 -o "$1.out" --open-mode=append --wrap "$2"; }}
    started() {{ until [ -e $1-0 ] && [ -e $1-1 ]; do sleep 0.1; done; }}
    late=$(submit late "srun {run} --out late {task} late")
    requeued=$(submit requeued "srun -K {run} --out requeued {task} requeued")
    submit inside "srun -K {run} --out inside {task} fails"
    submit outside "{run} --out outside srun -K {task} fails"
    started late
    scontrol update job=$late EndTime=now+2
    started requeued
    scontrol requeue $requeued
    until [ "$(squeue -h -j $requeued -o %t)" = PD ]; do sleep 0.2; done
    # Slurm refuses a start in the second in which it revoked the job's credential.
    scontrol update job=$requeued StartTime=now+2
    while [ -n "$(squeue -h)" ]; do sleep 0.5; done
"""


def test_one_job_over_two_nodes_gives_one_report(cuwhy):
    task = shlex.join(map(str, cuwhy.script(TASK)))
    run = f"{CUWHY} run --simulate=1G --allow-writes --allow-network"
    script = SCRIPT.format(run=run, task=task)
    result = cuwhy.bare(*NAMESPACES, JOBS / "slurm_cluster.sh", "sh", "-ec", script, timeout=240)
    assert result.returncode == 0, result.stderr

    for name, runs in [("inside", 1), ("outside", 1), ("requeued", 2)]:
        printed = (cuwhy.folder / f"{name}.out").read_text()
        assert len(list((cuwhy.folder / name).glob("[!.]*"))) == runs
        report = cuwhy.explain(name)
        assert (verdict_of(report)[0], report["failure"]["rank"]) == ("giant-allocation", 1)
        assert (report["ranks"][0]["hosts"], report["ranks"][1]["hosts"]) == (["beta"], ["alpha"])
        assert printed.count("rank 1 failed first: out of memory") == 1, printed

    printed = (cuwhy.folder / "late.out").read_text()
    assert "DUE TO TIME LIMIT" in printed
    report = cuwhy.explain("late")
    assert verdict_of(report)[0] == "killed"
    assert sorted((p["rank"], p["signal"]) for p in report["processes"]) == [(0, 15), (1, 15)]
    assert [group["outcome"] for group in report["ranks"]] == ["failed"]
    assert printed.count("(killed") == 1, printed
