"""A task that uses every GPU that CUDA shows it, and prints their UUIDs as a JSON list.

The signatures follow cuda.h. With a path as its argument, it holds the GPUs until that exists.
"""

import ctypes
import json
import os
import sys
import time
import uuid

NO_DEVICE = 100
GIB = ctypes.c_size_t(1 << 30)

cuda = ctypes.CDLL("libcuda.so.1")


def call(name, *arguments):
    result = getattr(cuda, name)(*arguments)
    assert result == 0, f"{name} failed with {result}"


def use(ordinal):
    """Fills a GiB of the device's memory, and reads some back."""
    device, context, memory = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_uint64()
    name, word = ctypes.create_string_buffer(16), ctypes.create_string_buffer(5)
    call("cuDeviceGet", ctypes.byref(device), ordinal)
    call("cuDeviceGetUuid_v2", name, device)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    call("cuCtxSetCurrent", context)
    call("cuMemAlloc_v2", ctypes.byref(memory), GIB)
    call("cuMemsetD8_v2", memory, ctypes.c_ubyte(ord("x")), GIB)
    call("cuMemcpyDtoH_v2", word, memory, ctypes.c_size_t(4))
    assert word.value == b"xxxx"
    return f"GPU-{uuid.UUID(bytes=name.raw)}"


def main():
    count = ctypes.c_int()
    if cuda.cuInit(0) != NO_DEVICE:
        call("cuDeviceGetCount", ctypes.byref(count))
    print(json.dumps(sorted(map(use, range(count.value)))), flush=True)
    while sys.argv[1:] and not os.path.exists(sys.argv[1]):
        time.sleep(0.05)


if __name__ == "__main__":
    main()
