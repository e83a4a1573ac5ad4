/* A mock of NVIDIA's libcuda.so.1 with one GPU, whose compute capability is the variable MOCK_CAPABILITY. */
#include <stdlib.h>

int cuInit(unsigned flags) { return 0; }

int cuDeviceGetCount(int *count) {
    *count = 1;
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    int capability = atoi(getenv("MOCK_CAPABILITY"));
    *value = attribute == 75 ? capability / 10 : attribute == 76 ? capability % 10 : -1;
    return 0;
}

/* libmxnet.so links these. Each returns CUDA_ERROR_NOT_SUPPORTED. */
#define UNSUPPORTED(name) int name(void) { return 801; }
UNSUPPORTED(cuDeviceGet)
UNSUPPORTED(cuDevicePrimaryCtxRetain)
UNSUPPORTED(cuGetErrorString)
UNSUPPORTED(cuGraphKernelNodeGetParams)
UNSUPPORTED(cuGraphNodeGetType)
UNSUPPORTED(cuLaunchKernel)
UNSUPPORTED(cuModuleGetFunction)
UNSUPPORTED(cuModuleLoadData)
UNSUPPORTED(cuModuleLoadDataEx)
UNSUPPORTED(cuModuleUnload)
