set(CUDAToolkit_VERSION ${CMAKE_CUDA_COMPILER_VERSION})
if(CUDAToolkit_VERSION VERSION_LESS 12.6)
  message(FATAL_ERROR "PyTorch requires CUDA 12.6 or above.")
endif()
