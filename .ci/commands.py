"""What the installation checks share."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
MODEL = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"


def run(*command: object, status: int = 0, **settings) -> subprocess.CompletedProcess[str]:
    words = list(map(str, command))
    done = subprocess.run(words, capture_output=True, text=True, timeout=1200, **settings)
    require(done.returncode == status, f"{words} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done


def require(condition: object, complaint: str) -> None:
    if not condition:
        sys.exit(complaint)
