"""A stand-in for PyTorch's collectives, in which a rank waits for good."""

import os


def all_reduce():
    os.read(os.pipe()[0], 1)


def barrier():
    os.read(os.pipe()[0], 1)
