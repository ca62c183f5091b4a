"""Usage: run_backend.py FOLDER

Builds the project in the current folder into a wheel, by the build backend that its pyproject.toml names.
"""

import subprocess
import sys
from pathlib import Path

import tomli
from packaging.requirements import Requirement

# conda installs these as programs, which pip does not see.
PROGRAMS = {"cmake", "ninja"}


def python(*args):
    status = subprocess.call([sys.executable, *args])
    if status != 0:
        sys.exit(status)


def main(folder):
    pyproject = Path("pyproject.toml")
    system = tomli.loads(pyproject.read_text()).get("build-system", {}) if pyproject.exists() else {}

    # The build is not isolated, since it must see this torch. pip leaves alone what is already right.
    requirements = [line for line in system.get("requires", []) if Requirement(line).name not in PROGRAMS]
    if requirements:
        python("-m", "pip", "install", "--quiet", "--no-cache-dir", *requirements)

    # A setup.py alone says nothing: from 2.14 on, torch keeps one that only fails.
    if system.get("build-backend", "setuptools").startswith("setuptools") and Path("setup.py").exists():
        python("setup.py", "bdist_wheel", "--dist-dir", folder)
    else:
        python("-m", "pip", "wheel", "--verbose", "--no-build-isolation", "--no-deps", "--wheel-dir", folder, ".")


main(sys.argv[1])
