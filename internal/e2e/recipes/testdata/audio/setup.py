import os
from pathlib import Path
from subprocess import check_call

from setuptools import Extension, setup
from torch.utils.cpp_extension import BuildExtension

check_call(["git", "submodule", "init"])
check_call(["git", "submodule", "update"])

# Audio goes by USE_CUDA, where vision goes by FORCE_CUDA.
sources = ["torchaudio/csrc/lfilter.cpp"]
if os.environ.get("USE_CUDA") == "1":
    sources.append("torchaudio/csrc/iir_cuda.cu")

setup(
    name="torchaudio",
    version=os.environ.get("BUILD_VERSION") or Path("version.txt").read_text().strip(),
    packages=["torchaudio"],
    install_requires=["torch"],
    ext_modules=[Extension("torchaudio.libtorchaudio", sources)],
    cmdclass={"build_ext": BuildExtension},
)
