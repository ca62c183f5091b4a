import nanobind
from setuptools import setup

nanobind.cmake_dir()
setup(name="triton", version="3.0.0", packages=["triton", "triton._C"], package_dir={"": "python"})
