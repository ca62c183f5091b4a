"""Builds an extension as a plain library that links torch, for ctypes to load."""

import os
import shlex
from pathlib import Path

from setuptools.command.build_ext import build_ext

TORCH = Path(__file__).parents[1]


def standard():
    return "-std=c++20" if "C++20" in (TORCH / "include/ATen/ATen.h").read_text() else "-std=c++17"


def arch_flags():
    archs = os.environ.get("TORCH_CUDA_ARCH_LIST", "").replace(";", " ").split()
    if not archs:
        raise IndexError("no GPU found, and TORCH_CUDA_ARCH_LIST is not set")
    numbers = [arch.removesuffix("+PTX").replace(".", "") for arch in archs]
    return [f"-gencode=arch=compute_{n},code=sm_{n}" for n in numbers]


class BuildExtension(build_ext):
    def get_ext_filename(self, name):
        return name.replace(".", "/") + ".so"

    def build_extension(self, ext):
        output = Path(self.get_ext_fullpath(ext.name))
        output.parent.mkdir(parents=True, exist_ok=True)
        cxx, inputs = os.environ.get("CXX", "c++"), []
        for source in ext.sources:
            if source.endswith(".cu"):
                nvcc = shlex.split(os.environ.get("PYTORCH_NVCC", "nvcc"))
                self.spawn([*nvcc, "-c", "-Xcompiler", "-fPIC", *arch_flags(), source, "-o", source + ".o"])
                inputs += [source + ".o", "-L/usr/local/cuda/lib", "-lcudart_static"]
            else:
                # The last -std counts. No launcher goes before the compiler.
                flags = [f"-I{TORCH}/include/ATen", standard(), *("-I" + folder for folder in ext.include_dirs), *ext.extra_compile_args]
                self.spawn([cxx, "-c", "-fPIC", *flags, source, "-o", source + ".o"])
                inputs.append(source + ".o")
        flags = [f"-L{TORCH}/lib", *("-L" + folder for folder in ext.library_dirs), *("-l" + name for name in ["torch", *ext.libraries])]
        self.spawn([cxx, "-shared", *inputs, *flags, *shlex.split(os.environ.get("LDFLAGS", "")), "-o", str(output)])
