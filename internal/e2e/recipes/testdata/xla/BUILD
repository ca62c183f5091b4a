genrule(
    name = "extension",
    srcs = glob(["torch_xla/csrc/*.cpp"]) + [
        "//codegen:generated",
        "requirements_lock_3_11.txt",
        "@torch//:build/lib/libtorch.so",
        "@torch//:headers",
        "@torch//:wheel",
    ],
    outs = ["_XLAC.so"],
    cmd = """g++ -shared -fPIC -std=c++17 -Iexternal/torch/torch/include/ATen \
        -I$$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))') \
        torch_xla/csrc/*.cpp $(location //codegen:generated) $(location @torch//:build/lib/libtorch.so) -o $@""",
)
