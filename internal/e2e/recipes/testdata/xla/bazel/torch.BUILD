package(default_visibility = ["//visibility:public"])

filegroup(
    name = "headers",
    srcs = glob(["torch/include/ATen/*.h"], allow_empty = False),
)

filegroup(
    name = "wheel",
    srcs = glob(["dist/torch-*.whl"], allow_empty = False),
)

exports_files([
    "aten/src/ATen/native/native_functions.yaml",
    "build/lib/libtorch.so",
])
