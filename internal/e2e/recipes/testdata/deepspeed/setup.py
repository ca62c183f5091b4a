import os
import sys
from pathlib import Path

from op_builder import async_io, builder
from setuptools import Extension, setup
from torch.utils.cpp_extension import BuildExtension


def enabled(op):
    return int(os.environ.get("DS_BUILD_" + op) or os.environ.get("DS_BUILD_OPS") or 0)


if enabled("SPARSE_ATTN"):
    sys.exit("sparse_attn cannot be built: it needs Triton 1.0")

ops = {
    "CPU_ADAM": Extension("deepspeed.cpu_adam_op", ["csrc/adam.cpp"], extra_compile_args=builder.cxx_flags() + builder.cpu_flags()),
    "AIO": Extension("deepspeed.async_io_op", ["csrc/aio.cpp"], extra_compile_args=async_io.cxx_flags()),
}
# An empty variable counts as not set.
build = os.environ.get("DS_BUILD_STRING") or (Path("build.txt").read_text() if Path("build.txt").exists() else "+unknown")
setup(
    name="deepspeed",
    version=Path("version.txt").read_text().strip() + build,
    packages=["deepspeed", "deepspeed.ops"],
    install_requires=["torch"],
    ext_modules=[extension for op, extension in ops.items() if enabled(op)],
    cmdclass={"build_ext": BuildExtension},
)
