import os
from pathlib import Path


def get_torch_version():
    version = os.environ.get("PYTORCH_BUILD_VERSION")
    if not version:
        return Path("version.txt").read_text().strip() + "+gitunknown"
    number = int(os.environ["PYTORCH_BUILD_NUMBER"])
    return f"{version}.post{number}" if number > 1 else version


def dynamic_metadata(field, settings=None):
    return get_torch_version()
