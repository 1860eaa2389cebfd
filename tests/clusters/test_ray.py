"""A real Ray cluster of two nodes, in namespaces of its own, started before cuwhy is."""

import tempfile

from support import CACHE, CUWHY, JOBS, assert_one_line, torch_python, verdict_of

SCRIPT = """
    ip link set lo up
    mount -t tmpfs tmpfs /dev/shm
    node() {
      unshare --uts sh -ec 'hostname $0; exec ray start --node-ip-address=127.0.0.1 --num-cpus=1 \
        --object-store-memory=80000000 --disable-usage-stats --resources="{\\"$0\\": 1}" "$@"' "$@"
    }
    ray get-auth-token --generate >ray.log
    node alpha --head --include-dashboard=false >ray.log
    node beta --address=127.0.0.1:6379 >>ray.log
    "$@"
"""


def test_the_actor_that_failed_is_named(cuwhy):
    run = [CUWHY, "run", "--ray", "--simulate=1G", "--allow-writes", "--allow-network"]
    namespaces = ["unshare", "-rmnpf", "--mount-proc", "--kill-child"]
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as sockets:
        env = {"PATH": f"{CACHE}/platforms/bin:/usr/sbin:/usr/bin", "RAY_TMPDIR": sockets}
        env |= {"RAY_USAGE_STATS_ENABLED": "0", "HOME": sockets}
        job = ["python", JOBS / "ray_actors.py"]
        result = cuwhy.bare(*namespaces, "sh", "-ec", SCRIPT, "sh", *run, *job, env=env)
    assert len(cuwhy.runs()) == 1, result.stderr
    report = cuwhy.explain()
    assert verdict_of(report)[0] == "giant-allocation", result.stderr
    named = {process["name"]: process for process in report["processes"] if process["name"]}
    assert {name: process["host"] for name, process in named.items()} == {
        "Ray's Learner": "beta",
        "Ray's Sampler": "alpha",
    }
    assert report["failure"]["pid"] == named["Ray's Learner"]["pid"]
    assert "Ray's Learner" in result.stderr.partition("cuwhy (simulated)")[2]


def test_the_simulators_guards_cannot_reach_rays_workers(cuwhy):
    assert_one_line(cuwhy.simulate("1G", "--ray", "true"), 125, "--allow-network")


def test_spawned_workers_have_their_ranks(cuwhy):
    code = """
        import torch
        def work(rank):
            torch.ones(2**31 if rank == 1 else 8, device="cuda")
        if __name__ == "__main__":
            torch.multiprocessing.spawn(work, nprocs=2)
    """
    cuwhy.simulate("2G", torch_python("2.11"), cuwhy.script(code, prelude="")[1])
    assert cuwhy.explain()["failure"]["rank"] == 1
