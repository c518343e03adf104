"""Building blocks for compiled code, with no knowledge of clicks.

All use of LLVM and of Numba's internals is here.
"""
