"""Runs the real command in a folder of the test's own."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
CUWHY = BUILD / "bin/cuwhy"
SHIM = BUILD / "lib/libcuwhy.so"
JOBS = ROOT / "tests/jobs"
BUILT_JOBS = BUILD / "tests/jobs"
BARE_DRIVER = {"LD_LIBRARY_PATH": str(BUILT_JOBS / "bare")}
CACHE = Path(os.environ.get("CUWHY_CACHE", Path.home() / ".cache/cuwhy"))
# As if the Python package and the command were installed.
INSTALLED = {"PYTHONPATH": f"{ROOT}/python:{JOBS}", "PATH": f"{CUWHY.parent}:{os.environ['PATH']}"}
MiB = 1 << 20
GiB = 1 << 30

TORCH_VERSIONS = os.environ.get("CUWHY_TEST_TORCH", "2.11 1.10.2").split()
PRELUDE = "import ctypes, os, signal, sys, threading, time; from gpu import *\n"


def torch_python(version):
    return CACHE / f"torch-{version}/bin/python"


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def line_of(path, text):
    (number,) = (n for n, line in enumerate(path.read_text().splitlines(), 1) if text in line)
    return number


def install(folder, version, *libraries):
    """The stand-ins, under the names that NVIDIA gives its files."""
    folder.mkdir()
    for library in libraries:
        file = folder / f"lib{library}.so.{version}"
        shutil.copy(BUILD / f"lib/cuwhy-simulator/lib{library}.so.13", file)
        (folder / f"lib{library}.so.13").symlink_to(file.name)
    return folder


class Cuwhy:
    def __init__(self, folder):
        self.folder = folder
        inherited = ("CUWHY_", "CUDA_", "SLURM_", "PYTORCH_", "LD_", "RANK")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(inherited)}
        self.env.update(PYTHONPATH=str(JOBS), PYTHONDONTWRITEBYTECODE="1", LC_ALL="C.UTF-8")
        self.env["TI_SKIP_VERSION_CHECK"] = "ON"  # or Taichi asks its makers' server

    def start(self, *command, env=None, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [str(word) for word in command],
            **{"cwd": self.folder, "text": True, "errors": "replace", **pipes, **options},
            env={**self.env, **(env or {})},
        )

    def bare(self, *command, stdin=None, timeout=300, **options):
        """Runs a command that is not cuwhy, or that starts it in its own way."""
        with self.start(*command, stdin=subprocess.PIPE, **options) as process:
            try:
                out, err = process.communicate(stdin, timeout=timeout)
            finally:
                process.kill()
        return subprocess.CompletedProcess(command, process.returncode, out, err)

    def __call__(self, *arguments, **options):
        return self.bare(CUWHY, *arguments, **options)

    def run(self, *arguments, **options):
        return self("run", *arguments, **options)

    def simulate(self, gpu, *arguments, **options):
        return self.run("--simulate", gpu, *arguments, **options)

    def script(self, code, name="job.py", prelude=PRELUDE):
        """Writes a Python job, and returns the command that runs it."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(prelude + textwrap.dedent(code))
        return [sys.executable, path]

    def job(self, code, *options, gpu="1G", **more):
        return self.simulate(gpu, *options, "--", *self.script(code), **more)

    def torch_job(self, code, gpu="1G", version="2.11", name="job.py", **more):
        prelude = "import os, sys, torch; from torch import nn; MiB = 1 << 20\n"
        return self.simulate(
            gpu, torch_python(version), self.script(code, name, prelude)[1], **more
        )

    def explain(self, *arguments):
        result = self("explain", "--json", *arguments)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def log(self, *arguments):
        result = self("log", "--json", *arguments)
        assert result.returncode == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    def runs(self):
        return sorted((self.folder / "cuwhy-runs").glob("*"))


def verdict_of(report):
    return report["verdict"]["cause"], report["verdict"]["confidence"]


def sources_in(stack):
    return [frame["source"] for frame in stack if "source" in frame]


def text_of(report):
    verdict = report["verdict"]
    fixes = [fix["text"] for fix in verdict["fixes"]]
    return "\n".join([verdict["summary"], *verdict["evidence"], *fixes])


def memory_table(report):
    """The parts of the GPU's memory that are known and not zero, in MiB."""
    parts = "other_processes sibling_processes context direct tensors cached free unexplained"
    return {part: size / MiB for part in parts.split() if (size := report["memory"][part])}


def assert_one_line(result, exit_code, *parts):
    assert (result.returncode, result.stdout) == (exit_code, ""), result.stderr
    (line,) = result.stderr.splitlines()
    assert line.startswith("cuwhy: ")
    for part in parts:
        assert part in line
