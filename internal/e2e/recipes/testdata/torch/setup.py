import os
from subprocess import check_call

from setuptools import Distribution, setup

from tools.generate_torch_version import get_torch_version

python_min_version = (3, 8, 0)


class Binary(Distribution):
    def has_ext_modules(self):
        return True


check_call(["cmake", "-GNinja", "-Bbuild", "-DCMAKE_INSTALL_PREFIX=" + os.getcwd()])
check_call(["cmake", "--build", "build", "--target", "install", "-j", os.environ["MAX_JOBS"]])
setup(
    name="torch",
    version=get_torch_version(),
    packages=["torch", "torch.utils"],
    package_data={"torch": ["*.so", "lib/*.so", "include/ATen/*.h"]},
    distclass=Binary,
)
