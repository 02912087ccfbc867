import re
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("typed_script.py")


@pytest.mark.parametrize(
    "checker", [["mypy", "--strict"], ["pyright", "--pythonpath", sys.executable]], ids=lambda c: c[0]
)
def test_a_users_script_gets_its_own_types_back(checker, tmp_path, monkeypatch):
    # Otherwise pyright's launcher asks an index for a newer release.
    monkeypatch.setenv("PYRIGHT_PYTHON_IGNORE_WARNINGS", "1")
    (tmp_path / SCRIPT.name).write_text(text := SCRIPT.read_text())
    done = subprocess.run(
        [sys.executable, "-m", *checker, SCRIPT.name], cwd=tmp_path, capture_output=True, text=True
    )
    flagged = {int(line) for line in re.findall(r"typed_script\.py:(\d+)[:\d]*(?: -)? error", done.stdout)}
    wrong = {number for number, line in enumerate(text.splitlines(), start=1) if line.endswith("# wrong")}
    assert flagged == wrong, [
        line[:200] for line in (done.stdout + done.stderr).splitlines() if "error" in line
    ]
