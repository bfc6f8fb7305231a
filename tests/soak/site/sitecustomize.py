"""Loaded by every Python process of a soak: the scripted clock, and the fault that one test plants."""

import mmap
import os
import struct
import time

with open(os.environ["SOAK_CLOCK"], "rb") as file:
    _offset = mmap.mmap(file.fileno(), 8, prot=mmap.PROT_READ)
_real = time.time
time.time = lambda: _real() + struct.unpack("d", _offset)[0]

if os.environ.get("SOAK_FAULT"):
    from tilldawn.runner.keeper import tree

    tree.kill_strays = lambda *_: None
