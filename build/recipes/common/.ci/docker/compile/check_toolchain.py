"""Compares the toolchain with what the source in the current folder says that it needs, and compiles nothing.

Each check reads the source's own statement, so it follows the pin. A source that states nothing passes.
"""

import importlib.util
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

BASE = "the base image that it is built on (DEVEL_IMAGE)"
# The newest glibc symbols that a library built on each Ubuntu uses.
GLIBC_OF_UBUNTU = {"20.04": "2.29", "22.04": "2.34", "24.04": "2.38"}


def stated(pattern, *files):
    """Returns the pattern's matches in those of the files that exist, each as a dotted version."""
    text = "\n".join(path.read_text(errors="replace") for path in map(Path, files) if path.is_file())
    return [".".join(filter(None, match.groups())) for match in re.finditer(pattern, text)]


def cmake_minimum(condition, file):
    """Returns the versions below which a CMake file stops."""
    return stated(rf"if\([^()]*{condition} VERSION_LESS \"?([\d.]+)\"?\)\s*message\(\s*FATAL_ERROR", file)


def output(*command):
    return subprocess.run(command, input="", capture_output=True, text=True).stdout


def enabled(name):
    return os.environ.get(name, "").upper() in ("1", "ON", "TRUE", "YES")


def at_least(what, minimums, have, setting):
    needed = max(minimums, key=Version)
    if not have or Version(have) < Version(needed):
        yield f"This source needs {what} {needed} or later, and the build has {have or 'none'}. Change {setting}."


def check_python():
    have = platform.python_version()
    ranges = stated(r"(?m)^\s*(?:requires-python|python_requires)\s*=\s*[\"']([^\"'{]+)[\"']", "pyproject.toml", "setup.py")
    ranges += [">=" + least for least in stated(r"python_min_version = \((\d+), (\d+)", "setup.py")]
    for allowed in ranges:
        if have not in SpecifierSet(allowed):
            yield f"This source needs Python {allowed}, and the build has {have}. Change PYTHON_VERSION."
    refusal = r"Python (3\.\d+)\+ not yet supported for torch\.compile|is not supported on Python (3\.\d+)\+"
    for too_new in sorted(set(stated(refusal, "torch/__init__.py", "torch/_dynamo/eval_frame.py"))):
        if Version(have) >= Version(too_new):
            yield f"This torch.compile needs a Python below {too_new}, and the build has {have}. Change PYTHON_VERSION."


def check_gcc():
    if minimums := cmake_minimum(r"(?:GNUCXX|\"GNU\") AND CMAKE_CXX_COMPILER_VERSION", "CMakeLists.txt"):
        yield from at_least("GCC", minimums, output("g++", "-dumpfullversion").strip(), "GCC_VERSION")


def check_cuda():
    minimums = cmake_minimum(r"CUDA(?:Toolkit)?_VERSION", "cmake/public/cuda.cmake")
    if minimums and enabled("USE_CUDA"):
        have = re.search(r"release ([\d.]+)", output("sh", "-c", "nvcc --version"))
        yield from at_least("CUDA", minimums, have and have[1], BASE)


def check_nccl():
    minimums = stated(r"NCCL version must be (\d+\.\d+) or later", "torch/csrc/distributed/c10d/NCCLUtils.hpp")
    # Otherwise torch compiles an NCCL of its own choice.
    if minimums and enabled("USE_SYSTEM_NCCL"):
        folders = [os.environ.get("NCCL_INCLUDE_DIR", "/usr/include"), "/usr/local/include", "/usr/local/cuda/include"]
        have = stated(r"#define NCCL_MAJOR (\d+)\s+#define NCCL_MINOR (\d+)", *(f"{folder}/nccl.h" for folder in folders))
        yield from at_least("NCCL", minimums, have and have[0], BASE)


def check_glibc():
    """Triton links an LLVM that it downloads, and its workflow says where that was built."""
    workflows = [f"{root}/.github/workflows/llvm-build.yml" for root in (".", "..")]
    systems = stated(r"runner: 'Ubuntu (\d+\.\d+)'", *workflows)
    minimums = [GLIBC_OF_UBUNTU[system] for system in systems if system in GLIBC_OF_UBUNTU]
    if minimums and not os.environ.get("LLVM_SYSPATH"):
        yield from at_least("glibc", minimums, platform.libc_ver()[1], BASE)


def check_cxx_standard():
    """An extension that names its own standard overrides the one that torch would choose for it."""
    torch = importlib.util.find_spec("torch")
    if not torch or not torch.origin:
        return
    needed = stated(r"#error C\+\+(\d+) or later", Path(torch.origin).parent / "include/ATen/ATen.h")
    named = stated(r"-std=c\+\+(\d+)", "setup.py", "op_builder/builder.py", ".bazelrc")
    if needed and named and max(named) < needed[0]:
        yield (
            f"This source compiles as C++{max(named)}, and this torch's headers need C++{needed[0]}. "
            "Change the `ref` of one of the two sources, or for flash-attn, CXX_STANDARD."
        )


checks = check_python, check_gcc, check_cuda, check_nccl, check_glibc, check_cxx_standard
problems = [problem for check in checks for problem in check()]
if problems:
    sys.exit("\n".join(problems))
