import os
import sys
from pathlib import Path

import torch
from setuptools import Extension, setup
from torch.utils.cpp_extension import BuildExtension


def enabled(op):
    return int(os.environ.get("DS_BUILD_" + op, os.environ.get("DS_BUILD_OPS", "0")))


if enabled("SPARSE_ATTN"):
    sys.exit("sparse_attn cannot be built: it needs Triton 1.0")
if enabled("AIO") and torch.__version__.split(".")[:2] == ["2", "1"]:
    sys.exit("async_io does not compile against torch 2.1")

ops = {"FUSED_ADAM": ("fused_adam_op", "csrc/adam.cpp"), "AIO": ("async_io_op", "csrc/aio.cpp")}
setup(
    name="deepspeed",
    version=Path("version.txt").read_text().strip() + os.environ.get("DS_BUILD_STRING", "+unknown"),
    packages=["deepspeed"],
    install_requires=["torch"],
    ext_modules=[Extension("deepspeed." + name, [source]) for op, (name, source) in ops.items() if enabled(op)],
    cmdclass={"build_ext": BuildExtension},
)
