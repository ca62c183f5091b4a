# Like the real generator, it needs a Python with PyYAML on the fixed PATH of an action.
genrule(
    name = "generated",
    srcs = ["@torch//:aten/src/ATen/native/native_functions.yaml"],
    outs = ["generated.cpp"],
    cmd = "python3 -c 'import yaml' && echo \"// $$(wc -l <$<) lines of functions\" >$@",
    visibility = ["//visibility:public"],
)
