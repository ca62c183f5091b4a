import os
from pathlib import Path

from setuptools import Extension, setup
from torch.utils.cpp_extension import BuildExtension

sources = ["torchvision/csrc/nms.cpp"]
if os.environ.get("FORCE_CUDA") == "1":
    sources.append("torchvision/csrc/nms_kernel.cu")

setup(
    name="torchvision",
    version=os.environ.get("BUILD_VERSION") or Path("version.txt").read_text().strip(),
    packages=["torchvision"],
    install_requires=["numpy", "pillow", "torch"],
    ext_modules=[Extension("torchvision._C", sources)],
    cmdclass={"build_ext": BuildExtension},
)
