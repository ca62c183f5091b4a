def cxx_flags():
    return ["-std=c++14"]
