import os
import shutil
from pathlib import Path
from subprocess import check_output

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

import build_util


class Bazel(build_ext):
    def build_extension(self, ext):
        build_util.bazel_build("//:_XLAC.so")
        shutil.copyfile("bazel-bin/_XLAC.so", self.get_ext_fullpath(ext.name))


commit = check_output(["git", "rev-parse", "HEAD"], text=True)
Path(".gitignore").read_text()
version = "2.8.0" if os.environ.get("GIT_VERSIONED_XLA_BUILD") == "0" else "2.8.0+git" + commit[:7]
setup(
    name="torch_xla",
    version=version,
    long_description=Path("README.md").read_text(),
    python_requires=">=3.10.0",
    packages=["torch_xla", "torch_xla.core"],
    install_requires=["absl-py", "numpy", "pyyaml", "requests"],
    ext_modules=[Extension("_XLAC", [])],
    cmdclass={"build_ext": Bazel},
)
