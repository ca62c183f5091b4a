import torch

from . import builder


def cxx_flags():
    flags = builder.cxx_flags()
    if torch.__version__.startswith("2.0."):
        flags[flags.index("-std=c++17")] = "-std=c++14"
    return flags
