"""Usage: smoke_test.py FOLDER

Imports the installed package of each wheel below FOLDER and runs one operation in it, with no GPU.
"""

import ctypes
import importlib.util
import os
import sys
from pathlib import Path


def smoke_torch():
    import torch

    assert torch.tensor([1.0]).add(torch.tensor([2.0])).tolist() == [3.0]


def smoke_torchvision():
    import torch
    from torchvision import io, ops

    twins = torch.tensor([[0.0, 0.0, 2.0, 2.0], [0.0, 0.0, 2.0, 2.0]])
    assert ops.nms(twins, torch.tensor([0.1, 0.9]), 0.5).tolist() == [1]
    black = torch.tensor([[[0]]], dtype=torch.uint8)
    assert io.decode_jpeg(io.encode_jpeg(black)).tolist() == [[[0]]]
    assert io.decode_png(io.encode_png(black)).tolist() == [[[0]]]


def smoke_torchaudio():
    import torch
    from torchaudio.functional import lfilter

    assert lfilter(torch.tensor([0.5]), torch.tensor([1.0]), torch.tensor([0.5])).tolist() == [0.25]


def smoke_triton():
    import triton._C.libtriton

    assert triton.cdiv(5, 2) == 3


def smoke_deepspeed():
    import torch
    from deepspeed.ops.adam import DeepSpeedCPUAdam

    weight = torch.tensor([1.0], requires_grad=True)
    weight.grad = torch.tensor([1.0])
    DeepSpeedCPUAdam([weight]).step()
    assert weight.tolist()[0] < 1


def smoke_flash_attn():
    import torch
    # The package loads its compiled extension, all of whose own operations need a GPU.
    from flash_attn.bert_padding import index_first_axis

    assert index_first_axis(torch.tensor([[1.0], [2.0]]), torch.tensor([1])).tolist() == [[2.0]]


def smoke_torch_xla():
    os.environ["PJRT_DEVICE"] = "CPU"
    import torch
    import torch_xla.core.xla_model as xm

    one = torch.tensor([1.0], device=xm.xla_device())
    assert one.add(one).tolist() == [2.0]


def smoke_torch_xla_cuda_plugin():
    # Its package imports torch_xla, which the plugin is built without.
    folder = Path(importlib.util.find_spec("torch_xla_cuda_plugin").origin).parent
    get_api = ctypes.CDLL(str(folder / "lib/pjrt_c_api_gpu_plugin.so")).GetPjrtApi
    get_api.restype = ctypes.c_void_p
    assert get_api()


for wheel in sorted(Path(sys.argv[1]).rglob("*.whl")):
    package = wheel.name.split("-")[0]
    # A wheel that you add to the recipe is imported, until it has a function here.
    globals().get("smoke_" + package, lambda: importlib.import_module(package))()
    print("smoke test passed:", wheel.name)
