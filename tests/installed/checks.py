"""What scripts/wheel runs, with the pytest of an environment that has only the wheel beside it."""

import os
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import cuwhy

PREFIX = Path(sys.prefix)
COMMAND = PREFIX / "bin/cuwhy"
OLD_SYSTEM = Path(os.environ["CUWHY_CACHE"]) / "old-system/x86_64-conda-linux-gnu"
ALLOCATE = """
import ctypes
def allocate(size):
    pointer = ctypes.byref(ctypes.c_void_p())
    return ctypes.CDLL("libcudart.so.12").cudaMalloc(pointer, ctypes.c_size_t(size))
"""


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def test_the_command_and_the_package(tmp_path):
    job = f"{ALLOCATE}\nexit(allocate(2 << 30))"
    result = run(COMMAND, "run", "--simulate", "1G", sys.executable, "-c", job, cwd=tmp_path)
    assert "giant-allocation" in result.stderr
    assert Path(cuwhy.__file__).is_relative_to(PREFIX)
    assert cuwhy.report(tmp_path / "cuwhy-runs")["verdict"]["cause"] == "giant-allocation"


def test_the_pytest_plugin(tmp_path):
    test = "@pytest.mark.gpu_memory('1G')\ndef test_{0}():\n    assert allocate({0} << 20) == 0\n"
    tests = "".join(test.format(size) for size in (1000, 1100))
    (tmp_path / "test_it.py").write_text(f"import pytest{ALLOCATE}{tests}")
    shown = run(PREFIX / "bin/pytest", "--cuwhy-gpu=8G", cwd=tmp_path).stdout
    assert "1 failed, 1 passed" in shown
    assert "peaked at 1100.0 MiB" in shown
    assert "test_it.py:5" in shown


def test_on_glibc_2_28(tmp_path):
    """The command, the shim and the simulator, in a root that has only that glibc and libgcc."""
    (tmp_path / "job.c").write_text("""
        #include <dlfcn.h>
        int main() {
          int (*allocate)(void**, long) = dlsym(dlopen("libcudart.so.12", RTLD_NOW), "cudaMalloc");
          void* pointer;
          return allocate(&pointer, 2L << 30);
        }
    """)
    root = tmp_path / "root"
    for folder in ("lib64", "usr/lib64", "cuwhy", "proc", "dev", "tmp"):
        (root / folder).mkdir(parents=True)
    compiler = OLD_SYSTEM.parent / "bin/x86_64-conda-linux-gnu-gcc"
    subprocess.run([compiler, "-g", tmp_path / "job.c", "-ldl", "-o", root / "job"], check=True)
    assert (OLD_SYSTEM / "sysroot/lib64/libc-2.28.so").exists()
    script = """
        mount --bind "$1/sysroot/lib64" lib64
        cp -L "$1/../lib/libgcc_s.so.1" usr/lib64
        mount --bind "$2" cuwhy
        mount --rbind /proc proc
        mount --rbind /dev dev
        /usr/sbin/chroot . /cuwhy/bin/cuwhy run --simulate 1G --allow-writes --allow-network /job
    """
    result = run("unshare", "-rm", "sh", "-ec", script, "sh", OLD_SYSTEM, PREFIX, cwd=root)
    assert "giant-allocation" in result.stderr
    assert "job.c:6" in result.stderr


def test_nothing_needs_a_newer_system():
    files = [COMMAND, *PREFIX.glob("lib/libcuwhy.so"), *PREFIX.glob("lib/cuwhy-*/*")]
    system = {"libc.so.6", "libm.so.6", "libdl.so.2", "librt.so.1", "libpthread.so.0"}
    known = {*system, "ld-linux-x86-64.so.2", "libgcc_s.so.1", *(file.name for file in files)}
    for file in files:
        headers = run("objdump", "-p", file).stdout
        assert set(re.findall(r"NEEDED +(\S+)", headers)) <= known, file
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers)), default=0) <= 28, file


def test_elfutils_can_be_replaced_and_the_terms_are_there():
    assert re.search(r"NEEDED +libdw\.so\.1", run("objdump", "-p", COMMAND).stdout)
    files = " ".join(map(str, metadata.files("cuwhy")))
    for name in ("THIRD_PARTY_NOTICES.md", "LGPLV3", "GPL-3", "ncurses", "py.typed", "cuwhy.1"):
        assert name in files
