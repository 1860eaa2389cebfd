"""In every saved dump, a group's count and shape multiply to its bytes."""

import math
import re
import subprocess

import pytest
from support import ROOT, MiB

ARCHIVES = [ROOT / "tests/causes/saved-dumps.tar.xz", *sorted(ROOT.glob("tests/read/*.tar.*"))]
UNITS = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
SIZE = r"([\d.]+) (B|[KMG]iB)"
SHAPE = r"(?:(\d+) x )?([a-z]+\d*)\[([\d, ]*)\]"
# A line of the Holders table, and a leak's evidence.
PRINTED = [
    rf"{SIZE}  [A-Za-z ]+ {SHAPE}(?! in larger)",
    rf"{SIZE} from \S+ is still alive \({SHAPE}\)",
]


def assert_multiplies(size, count, dtype, shape, error=0.0, is_unsplit=False):
    bits = re.search(r"\d+", dtype)
    each = math.prod(shape) * (int(bits[0]) // 8 if bits else 1)
    rounding = max(MiB + 512 if each > MiB else 512, each if is_unsplit else 0)
    assert each * (1 - error) <= size / count <= (each + rounding) * (1 + error), (count, shape)


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_counts_and_shapes_multiply_to_the_bytes(cuwhy, archive):
    subprocess.run(["tar", "xf", archive], cwd=cuwhy.folder, check=True)
    dumps = {ring.parent for ring in cuwhy.folder.rglob("*.ring")}
    assert dumps
    shaped = printed = 0
    for dump in dumps:
        report = cuwhy.explain(dump)
        holders = [holder for holder in report["holders"] if holder["dtype"]]
        # TensorFlow's pool hands over a whole gap, unless that is twice as large as the request.
        # vLLM loads its weights with max_split_size_mb.
        is_unsplit = re.search(r"tensorflow_loop|vllm_server", str(report["command"])) is not None
        for holder in holders:
            figures = (holder[key] for key in ("bytes", "count", "dtype", "shape"))
            assert_multiplies(*figures, is_unsplit=is_unsplit)
        shaped += len(holders)
        text = (
            re.sub(r"\n {3,}(?! *[\d.]+ \w+  )", " ", cuwhy("explain", dump).stdout)
            if holders
            else ""
        )
        for number, unit, count, dtype, sizes in (m for p in PRINTED for m in re.findall(p, text)):
            shape = [int(size) for size in re.findall(r"\d+", sizes)]
            assert_multiplies(float(number) * UNITS[unit], int(count or 1), dtype, shape, 0.01)
            printed += 1
    assert bool(printed) == bool(shaped)
