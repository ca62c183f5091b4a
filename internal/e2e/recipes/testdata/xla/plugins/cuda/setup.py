import shutil
import sys
from pathlib import Path

from setuptools import setup

sys.path.append(str(Path(__file__).resolve().parents[2]))
import build_util

build_util.bazel_build("@xla//xla/pjrt/c:pjrt_c_api_gpu_plugin.so", "--config=cuda")
shutil.copytree("bazel-bin/external/xla/xla/pjrt/c", "torch_xla_cuda_plugin/lib")
setup(name="torch_xla_cuda_plugin", version="2.8.0", packages=["torch_xla_cuda_plugin"], package_data={"": ["lib/*.so"]})
