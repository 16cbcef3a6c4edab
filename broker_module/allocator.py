"""The C library's allocator, set for a program that handles one large batch after another."""

import ctypes
import platform


def keep_freed_memory() -> None:
    """Stop glibc from returning each batch's memory, which costs up to 30 page faults an alert.

    A thread's heaps are 64 MiB each, and glibc keeps an empty one only if its padding is as large.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold = -1
        top_pad = -2
        mmap_threshold = -3
        for option, mebibytes in ((trim_threshold, 256), (top_pad, 64), (mmap_threshold, 32)):
            ctypes.CDLL(None).mallopt(option, mebibytes << 20)
