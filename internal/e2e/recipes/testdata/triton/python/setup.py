from setuptools import setup

setup(name="triton", version="2.1.0", packages=["triton", "triton._C"])
