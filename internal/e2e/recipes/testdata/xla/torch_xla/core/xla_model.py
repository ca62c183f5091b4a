import os


def xla_device():
    return "xla:" + os.environ["PJRT_DEVICE"]
