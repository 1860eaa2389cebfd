"""Jobs with a fault, and reading a report's own fix, so that a test can apply it."""

import socket

from support import CUWHY, JOBS, torch_python

ABSENT_RANK = JOBS / "absent_rank.py"
QUIET = {"CUWHY_QUIET": "1"}


def trouble(cuwhy, gpu, job, *options, **more):
    command = [torch_python("2.11"), JOBS / "trouble.py", *job.split()]
    return cuwhy.simulate(gpu, *options, *command, **more)


def run_with_shm(cuwhy, size, *command):
    """/dev/shm is the test's own, in a mount namespace that ends with the job."""
    mount = f'mount -t tmpfs -o size={size} none /dev/shm && exec "$@"'
    inside = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    return cuwhy.bare(*inside, CUWHY, "run", *command, env=QUIET)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def two_ranks(cuwhy, fault):
    torchrun = [
        torch_python("2.11"),
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        f"--master-port={free_port()}",
    ]
    return cuwhy.simulate("1Gx2", *torchrun, ABSENT_RANK, fault, env=QUIET)


def environment_in(report):
    return next(fix["env"] for fix in report["verdict"]["fixes"] if "env" in fix)


def value_in(report, name):
    fixes = report["verdict"]["fixes"]
    return next(fix["values"][name] for fix in fixes if name in fix.get("values", {}))


def diagnose(cuwhy, result, cause):
    assert result.returncode != 0, result.stderr
    report = cuwhy.explain()
    assert report["verdict"]["cause"] == cause, result.stderr[-3000:]
    return report


def assert_passes(result):
    assert result.returncode == 0, result.stderr[-3000:]
    assert "warning" not in result.stderr.splitlines()[-1]
