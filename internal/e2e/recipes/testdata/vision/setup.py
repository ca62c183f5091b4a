import os
from pathlib import Path

from setuptools import Extension, setup
from torch.utils.cpp_extension import BuildExtension

sources = ["torchvision/csrc/nms.cpp"]
if os.environ.get("FORCE_CUDA") == "1":
    sources.append("torchvision/csrc/nms_kernel.cu")

# A codec that is not found is left out in silence.
folders = {kind: os.environ.get("TORCHVISION_" + kind, "/usr/" + name).split(":") for kind, name in [("INCLUDE", "include"), ("LIBRARY", "lib")]}
codecs = [name for name, header in [("jpeg", "jpeglib.h"), ("png", "png.h")] if any(Path(f, header).exists() for f in folders["INCLUDE"])]
image = Extension(
    "torchvision.image",
    ["torchvision/csrc/image.cpp"],
    include_dirs=folders["INCLUDE"],
    library_dirs=folders["LIBRARY"],
    libraries=codecs,
    extra_compile_args=[f"-D{name.upper()}_FOUND" for name in codecs],
)

setup(
    name="torchvision",
    version=os.environ.get("BUILD_VERSION") or Path("version.txt").read_text().strip(),
    packages=["torchvision"],
    install_requires=["numpy", "pillow", "torch"],
    ext_modules=[Extension("torchvision._C", sources), image],
    cmdclass={"build_ext": BuildExtension},
)
