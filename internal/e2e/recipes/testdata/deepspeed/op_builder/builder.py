def cpu_flags():
    return ["-march=native", "-D__AVX512__"]


def cxx_flags():
    return ["-O3", "-std=c++17"]
