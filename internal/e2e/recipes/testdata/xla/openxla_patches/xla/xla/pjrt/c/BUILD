genrule(
    name = "plugin",
    srcs = ["plugin.cu"],
    outs = ["pjrt_c_api_gpu_plugin.so"],
    cmd = """codes=$$(echo $${TF_CUDA_COMPUTE_CAPABILITIES:-3.5,5.2} | tr -d . | tr , '\\n' | sed 's/.*/-gencode=arch=compute_&,code=sm_&/')
        /usr/local/cuda/bin/nvcc -shared -Xcompiler -fPIC $$codes $< -o $@""",
)
