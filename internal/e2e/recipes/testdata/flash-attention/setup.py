from runpy import run_path

from setuptools import Extension, setup
from torch.utils.cpp_extension import BuildExtension

setup(
    name="flash_attn",
    version=run_path("flash_attn/__init__.py")["__version__"],
    packages=["flash_attn"],
    # The real one takes any torch. This is the bound that a nightly's version must satisfy.
    install_requires=["torch>=2.0.0"],
    ext_modules=[Extension("flash_attn_cuda", ["csrc/flash_attn/flash_api.cpp"], extra_compile_args=["-O3", "-std=c++17"])],
    cmdclass={"build_ext": BuildExtension},
)
