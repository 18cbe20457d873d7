"""The constraints file, and the scripts that install from it."""

import runpy
import sys
import tomllib

import pytest
from environments import ROOT, pins
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def test_every_requirement_has_a_tested_version_that_satisfies_it():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    for line in [*(ROOT / "requirements.txt").read_text().splitlines(), *extras["dev"], *extras["diffusers"]]:
        requirement = Requirement(line)
        assert pins()[canonicalize_name(requirement.name)] in requirement.specifier, "run scripts/lock"


def test_the_constraints_name_no_index_and_leave_cuda_to_torch():
    lines = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]
    for pin in map(Requirement, lines):
        assert [specifier.operator for specifier in pin.specifier] == ["=="]
        assert "+" not in str(pin.specifier) and not pin.name.startswith(("nvidia", "cuda", "triton"))


@pytest.fixture
def scripts(tmp_path):
    """The scripts' shared module, in a project of its own."""
    for name in ("scripts/environment.py", "constraints.txt", "requirements.txt", "pyproject.toml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes((ROOT / name).read_bytes())
    return runpy.run_path(tmp_path / "scripts/environment.py")


def test_set_up_installs_the_tested_versions_again_only_after_a_failure_or_a_change(scripts, tmp_path, monkeypatch):
    calls, statuses = [], iter([1, 0, 0])
    monkeypatch.setattr("venv.create", lambda folder, **_: folder.mkdir(exist_ok=True))
    monkeypatch.setattr("subprocess.call", lambda command, cwd: calls.append(command[1:]) or next(statuses))
    with pytest.raises(SystemExit):
        scripts["install"]()
    scripts["install"]()
    scripts["install"]()
    assert calls == [["-m", "pip", "install", "-c", "constraints.txt", "--editable", "."]] * 2
    (tmp_path / "constraints.txt").write_text("av==99")
    scripts["install"]()
    assert len(calls) == 3


def test_an_old_python_is_refused_before_anything_is_made(scripts, tmp_path, monkeypatch):
    with monkeypatch.context() as old, pytest.raises(SystemExit, match=r"needs Python 3\.12 or later"):
        old.setattr(sys, "version_info", (3, 11, 9))
        scripts["install"]()
    assert not (tmp_path / ".venv").exists()
