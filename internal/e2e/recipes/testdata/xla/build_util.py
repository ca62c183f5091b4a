import os
import subprocess


def bazel_build(target, *flags):
    flags = [*flags, "--jobs=" + os.environ["BAZEL_JOBS"]]
    if os.environ.get("BAZEL_REMOTE_CACHE") == "1":
        flags.append("--config=remote_cache")
    subprocess.check_call(["bazel", "build", target, f"--symlink_prefix={os.getcwd()}/bazel-", *flags])
