"""Installed outside the checkout, the demo runs and verifies its result."""

import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.support.commands import ROOT


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_copy(tmp_path, origin):
    """The dependencies are borrowed from this environment. A .pth line does not bring its editable datatrans."""
    venv.create(tmp_path / "venv")
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    requirement = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        subprocess.run(
            [sys.executable, "-m", "build", "-nw", "-o", tmp_path, ROOT], check=True, capture_output=True
        )
        (requirement,) = tmp_path.glob("*.whl")
    install = [
        "-m",
        "pip",
        "install",
        "-qI",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--no-compile",
        requirement,
    ]
    subprocess.run([tmp_path / "venv/bin/python", *install], check=True, cwd=tmp_path)
    assert sorted(path.name for path in packages.iterdir() if path.is_dir() and "." not in path.name) == [
        *("datatrans", "datatrans_console", "datatrans_scheduler", "datatrans_workers")
    ]
    assert (packages / "datatrans_console/web/static/style.css").exists()

    demo = subprocess.run(
        [tmp_path / "venv/bin/datatrans", "demo"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (demo.returncode, demo.stderr) == (0, "")
    assert "4 tables: 4 equal" in demo.stdout
