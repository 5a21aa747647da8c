"""The Python kernel, started warm in a VM whose memory every sandbox then restores."""

import os
import sys

from areia_kernel import randomness
from areia_kernel.channel import Channel
from zygote import prepare

CUE_FD = 4  # see guest/vm/init/warm.h
WORKLOAD_DOOR_FD = 5

if __name__ == "__main__":
    preload = sys.argv.pop()
    warm_kernel = prepare([name for name in preload.split(",") if name])
    randomness.reseed()  # for the modules that it imports
    # Only now, so that the libraries do not count against the sandbox's memory.
    os.write(WORKLOAD_DOOR_FD, b"0")
    os.close(WORKLOAD_DOOR_FD)

    os.write(CUE_FD, b"\n")
    os.read(CUE_FD, 1)
    randomness.reseed()
    os.close(CUE_FD)
    warm_kernel.serve(Channel())
