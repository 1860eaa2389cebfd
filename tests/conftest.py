import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support", "cures")

from support import BUILD, Cuwhy  # noqa: E402

# A shell starts a background command with SIGINT ignored, and the jobs would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def cuwhy(tmp_path):
    return Cuwhy(tmp_path)


@pytest.fixture
def ordinary_user():
    """A folder, and a way to run cuwhy in it without root, whoever runs the tests."""
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        top.chmod(0o755)
        for part in ("bin", "lib"):
            shutil.copytree(BUILD / part, top / part)
        shutil.copy(BUILD / "tests/jobs/trainer13", top)
        user = Cuwhy(top / "work")
        user.folder.mkdir()
        user.env.update(HOME=str(user.folder), PATH="/usr/bin:/bin")
        become = []
        if os.geteuid() == 0:
            os.chown(user.folder, 54321, 54321)
            become = ["setpriv", "--reuid=54321", "--regid=54321", "--clear-groups"]
        yield user, become, top / "bin/cuwhy"
