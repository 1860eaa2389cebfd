"""cuwhy takes a small share of any filesystem, and no state of its folders harms the job."""

import json
import os
import resource
import signal

import pytest
from support import (
    BARE_DRIVER,
    BUILT_JOBS,
    CUWHY,
    SHIM,
    MiB,
    assert_one_line,
    wait_until,
)

STRESS = BUILT_JOBS / "stress"
QUICK = {"LD_LIBRARY_PATH": str(BUILT_JOBS / "quick")}
FAILS = (
    "cuda = Library('libcuda.so.1'); "
    "cuda.get('cuMemAlloc_v2', 700 * MiB); cuda.get('cuMemAlloc_v2', 500 * MiB)"
)


def in_own_mounts(cuwhy, script, **variables):
    return cuwhy.bare("unshare", "-Urm", "sh", "-c", script, env=variables)


def room_of(folder):
    return sum(path.lstat().st_blocks * 512 for path in folder.rglob("*"))


def private_spool(cuwhy):
    (cuwhy.folder / "spool").mkdir()
    cuwhy.env["CUWHY_SPOOL"] = str(cuwhy.folder / "spool")
    return cuwhy.folder / "spool"


def test_where_only_a_small_dev_shm_can_hold_rings_the_job_keeps_nearly_all_of_it(cuwhy):
    python, job = cuwhy.script(f"""
        import shutil, subprocess
        # This small ring stays there, even if all the workers' move to their own memory.
        Library('libcuda.so.1').get('cuMemAlloc_v2', 256)
        work = '''from gpu import *
        cuda = Library('libcuda.so.1')
        for _ in range(10_000): cuda.call('cuMemFree_v2', cuda.get('cuMemAlloc_v2', 512))
        print(flush=True); input(); cuda.get('cuMemAlloc_v2', 12345)'''
        command = [sys.executable, '-c', work]
        workers = [subprocess.Popen(command, stdin=-1, stdout=-1) for _ in range(12)]
        for worker in workers: worker.stdout.readline()
        print(shutil.disk_usage('/dev/shm').used)
        for worker in workers: worker.communicate(b'\\n')
        {FAILS}
    """)
    script = f"mount -t tmpfs -o size=64m none /dev/shm && {CUWHY} run {python} {job}"
    result = in_own_mounts(cuwhy, script, CUWHY_SPOOL="/dev/shm", **BARE_DRIVER)
    assert 0 < int(result.stdout) <= 5 * MiB, result.stderr
    report = cuwhy.explain()
    assert (report["failure"]["requested"], report["gaps"]) == (500 * MiB, [])
    calls = cuwhy("log", "--call=cuMemAlloc").stdout
    assert (calls.count("bytesize=512)"), calls.count("bytesize=12345)")) == (120_000, 12)


def test_in_a_container_rings_stay_out_of_dev_shm(cuwhy):
    python, job = cuwhy.script("""
        import glob
        Library('libcuda.so.1').get('cuMemAlloc_v2', MiB)
        print(glob.glob('/dev/shm/*/*.ring'), len(glob.glob('*/*.ring')), flush=True)
        os.kill(os.getpid(), 9)
    """)
    script = f"""mount -t tmpfs -o size=64m none /dev/shm && mkdir l u w m &&
        mount -t overlay overlay -o lowerdir=l,upperdir=u,workdir=w m && cd m &&
        TMPDIR=$PWD {CUWHY} run -q {python} {job}; {CUWHY} log --call=cuMemAlloc | wc -l
        cd ..; umount m; chmod -R u+rwx w"""
    assert in_own_mounts(cuwhy, script, **BARE_DRIVER).stdout.split() == ["[]", "1", "1"]


def test_with_no_local_storage_the_failure_is_still_recorded(cuwhy):
    spool = private_spool(cuwhy)
    python, job = cuwhy.script(f"try: {FAILS}\nfinally: os.kill(os.getpid(), 9)")
    fill = f"mount -t tmpfs -o size=64k none {spool} && cat /dev/zero >{spool}/all"
    in_own_mounts(cuwhy, f"{fill}; {CUWHY} run {python} {job}", **BARE_DRIVER)
    report = cuwhy.explain()
    assert report["failure"]["requested"] == 500 * MiB
    assert "incomplete from" in report["gaps"][0]


@pytest.mark.exhaustive
def test_ten_thousand_short_processes_cost_kilobytes_each_and_give_a_report(cuwhy):
    spool = private_spool(cuwhy)
    loop = f"seq 10000 | xargs -P2 -I% {STRESS}; {STRESS} outlast 1 1"
    result = cuwhy.run("--cap=1536M", "sh", "-c", loop, env=QUICK, timeout=900)
    assert "out of memory" in result.stderr
    report = cuwhy.explain()
    assert (len(report["processes"]), report["gaps"]) == (10_002, [])
    assert room_of(cuwhy.runs()[0]) < 10_000 * 24 * 1024
    assert list(spool.glob("*/*.ring")) == []


@pytest.mark.parametrize("limit", ["--max-log", "the disk"])
def test_a_run_has_a_bound_and_keeps_the_failure(cuwhy, limit):
    (cuwhy.folder / "out").mkdir()
    set_up, option, most = {
        "--max-log": ("true", "--max-log=1M", 16 * MiB),
        "the disk": ("mount -t tmpfs -o size=100m none out", "", 100 * MiB // 8),
    }[limit]
    loop = f"for i in $(seq 150); do {STRESS} churn 1 3000; done; {STRESS} outlast 1 1"
    script = f"""{set_up}
        {CUWHY} run --simulate=1G --allow-writes --out out {option} sh -c '{loop}'
        cp -r out copied"""
    in_own_mounts(cuwhy, script)
    assert most / 2 < room_of(cuwhy.folder / "copied") <= most
    report = cuwhy.explain("copied")
    assert report["failure"]["requested"] == 500 * MiB
    assert f"records of {152 - len(report['processes'])} processes" in report["gaps"][-1]


@pytest.mark.parametrize("launcher", [f"{CUWHY} run", f"env LD_PRELOAD={SHIM}"])
@pytest.mark.parametrize(
    "set_up",
    ["mount -t tmpfs -o size=4m none work; cat /dev/zero >work/all", "mount -t tmpfs -r none work"],
    ids=["full", "read-only"],
)
def test_a_folder_that_cannot_be_written_does_not_stop_the_job(cuwhy, set_up, launcher):
    for name in "work", "temporary":
        (cuwhy.folder / name).mkdir()
    python, job = cuwhy.script(FAILS)
    script = f"{set_up}; cd work; {launcher} {python} {job}; {CUWHY} explain --json"
    result = in_own_mounts(cuwhy, script, TMPDIR=str(cuwhy.folder / "temporary"), **BARE_DRIVER)
    report = json.loads(result.stdout)
    assert report["failure"]["requested"] == 500 * MiB
    assert report["dump"].startswith(str(cuwhy.folder / "temporary"))
    assert f"recorded in {os.path.dirname(report['dump'])}" in result.stderr


def test_a_job_that_may_write_no_file_runs_unrecorded(cuwhy):
    limit = resource.RLIMIT_FSIZE, (0, 0)
    job = "sh", "-c", "sleep 0.3; echo ran; exit 7"
    result = cuwhy.run(*job, preexec_fn=lambda: resource.setrlimit(*limit))
    assert (result.returncode, result.stdout) == (7, "ran\n")
    assert "runs unrecorded" in result.stderr


@pytest.mark.parametrize("launcher", [[CUWHY, "run"], ["env", f"LD_PRELOAD={SHIM}"]])
@pytest.mark.parametrize(
    "trouble",
    [
        "cp -r cuwhy-runs backup; cp -r backup/. cuwhy-runs",
        "find cuwhy-runs -type f -exec truncate -s 0 {} +",
        "for f in cuwhy-runs/*/* cuwhy-runs/*/.tally; do rm -f $f; mkfifo $f; done",
        "rm -r spool/*",
    ],
    ids=["a backup", "truncated", "pipes", "local storage cleaned"],
)
def test_nothing_done_to_the_folders_kills_the_job(cuwhy, trouble, launcher):
    private_spool(cuwhy)
    job = cuwhy.script(f"""
        cuda = Library('libcuda.so.1')
        for _ in range(3):
            for _ in range(8000): cuda.call('cuMemFree_v2', cuda.get('cuMemAlloc_v2', 512))
            os.system({trouble!r})
        cuda.get('cuMemAlloc_v2', 12345)
        print('finished')
    """)
    result = cuwhy.bare(*launcher, *job, env=BARE_DRIVER, timeout=60)
    assert (result.returncode, result.stdout) == (0, "finished\n"), result.stderr
    if "spool" in trouble or "backup" in trouble:
        assert cuwhy.log("--last=1")[0]["args"]["bytesize"] == 12345


def test_the_next_run_moves_a_ring_that_was_left_into_its_dump(cuwhy):
    spool = private_spool(cuwhy)
    job = cuwhy.script(
        "Library('libcuda.so.1').get('cuMemAlloc_v2', 12345); os.kill(os.getpid(), 9)"
    )
    killed = cuwhy.bare(*job, env={**BARE_DRIVER, "LD_PRELOAD": str(SHIM)})
    assert killed.returncode == -signal.SIGKILL
    assert len(list(spool.glob("*/*.ring"))) == 1
    cuwhy.run("--out=other", "true")
    wait_until(lambda: not list(spool.glob("*/*.ring")))
    assert cuwhy.log()[-1]["args"]["bytesize"] == 12345
    assert cuwhy.explain()["gaps"] == []


def test_old_runs_are_pointed_out_and_removed_only_when_asked(cuwhy):
    for _ in range(3):
        assert "cuwhy clean" not in cuwhy.simulate("1G", STRESS).stderr
    oldest, annotated, _ = cuwhy.runs()
    (annotated / "train.log").write_text("mine")
    (cuwhy.folder / "cuwhy-runs/checkpoints").mkdir()
    with next(oldest.glob("*.log")).open("r+b") as history:
        os.posix_fallocate(history.fileno(), 0, 300 * MiB)

    advice = cuwhy.run("true").stderr.splitlines()[0]
    assert "earlier runs take 300 MiB" in advice
    assert "Would remove 4 of 4 runs" in cuwhy("clean", "--dry-run").stdout
    assert len(cuwhy.runs()) == 5
    assert "Removed 3 of 4 runs" in cuwhy(*advice.split("with: cuwhy ")[1].split()).stdout
    assert [path.name for path in annotated.glob("[!.]*")] == ["train.log"]
    assert (oldest.exists(), len(cuwhy.runs())) == (False, 3)
    assert cuwhy.explain()["command"] == ["true"]


def test_clean_leaves_a_running_job_and_refuses_what_is_no_folder_of_runs(cuwhy):
    with cuwhy.start(CUWHY, "run", "sh", "-c", "echo; exec sleep 60") as launcher:
        launcher.stdout.readline()
        assert "may be running" in cuwhy("clean").stdout
        launcher.terminate()
        launcher.communicate()
    assert_one_line(cuwhy("clean", cuwhy.runs()[0]), 2, "is one run")
    assert_one_line(cuwhy("clean", "missing"), 2, "missing is not a folder")
    assert "Removed 1 of 1 run" in cuwhy("clean").stdout
    assert cuwhy.runs() == []
