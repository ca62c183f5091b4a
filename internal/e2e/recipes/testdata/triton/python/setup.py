import os

from setuptools import setup

# The tests also move this file to the root, where later versions have it.
packages = "python" if os.path.isdir("python") else "."
setup(name="triton", version="2.1.0", packages=["triton"], package_dir={"": packages})
