import torch


def cpu_flags():
    return ["-march=native", "-D__AVX512__"]


def cxx_flags():
    new = [int(part) for part in torch.__version__.split(".")[:2]] >= [2, 12]
    return ["-O3", "-std=c++20" if new else "-std=c++17"]
