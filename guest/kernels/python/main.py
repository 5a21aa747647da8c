"""The Python kernel, started cold: the guest has already set its environment and folder."""

from areia_kernel.channel import Channel
from areia_kernel.kernel import Kernel

if __name__ == "__main__":
    Kernel().serve(Channel())
