import expecttest  # The real one gets it through torch.testing.
import torch
import torch_xla
import torch_xla_cuda_plugin
import torchvision

print(torch.settings.USE_CUDA, torch_xla.answer, torchvision.library.nms())
