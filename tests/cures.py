"""Reading a report's own fix, so that a test can apply it."""

from support import JOBS, torch_python


def trouble(cuwhy, gpu, job, *options, **more):
    command = [torch_python("2.11"), JOBS / "trouble.py", *job.split()]
    return cuwhy.simulate(gpu, *options, *command, **more)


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
