import os
import shutil
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import pytest  # noqa: E402

ROOT = Path(__file__).parent.parent


@pytest.fixture
def root():
    return ROOT


def _needs(program):
    if shutil.which(program) is None:
        if os.environ.get("CI"):
            pytest.fail(f"{program} must be installed in CI")
        pytest.skip(f"{program} is not on the PATH, so this document was not compiled")


@pytest.fixture
def pdflatex():
    _needs("pdflatex")


@pytest.fixture
def lualatex():
    _needs("lualatex")


@pytest.fixture
def pdftotext():
    _needs("pdftotext")
