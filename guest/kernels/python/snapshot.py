"""The Python kernel, started warm in a VM whose memory every sandbox then restores."""

import os

from areia_kernel.channel import Channel
from zygote import prepare

WORKLOAD_DOOR_FD = 4

if __name__ == "__main__":
    warm_kernel = prepare()
    # Only now, so that the libraries do not count against the sandbox's memory.
    os.write(WORKLOAD_DOOR_FD, b"0")
    os.close(WORKLOAD_DOOR_FD)
    warm_kernel.serve(Channel())
