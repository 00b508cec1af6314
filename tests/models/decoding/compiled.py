"""Compiling a decoder's C file, and calling it."""

import ctypes
import subprocess

import numpy as np

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]


class Compiled:
    """The C file of `decoder` as a shared library in `folder`."""

    def __init__(self, decoder, folder, optimization="-O0"):
        source, library = folder / "model.c", folder / "model.so"
        source.write_text(decoder.to_c("model"))
        flags = ["-std=c99", *STRICT, optimization, "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, source, "-o", library, "-lm"], check=True)
        self.function = ctypes.CDLL(str(library)).model_decode
        pointer, whole = ctypes.c_void_p, ctypes.c_int
        self.function.argtypes = [pointer, whole, whole, ctypes.c_float, pointer, whole]
        points = decoder.decode_sample().keypoints.shape[1]
        fields = [("box", "f4", 4), ("score", "f4"), ("class", "i4"), ("points", "f4", (points, 2))]
        self.detection = np.dtype(fields)

    def bound(self, outputs, image_shape, min_score, capacity=2000):
        """A call that takes no arguments and returns a count, and the array that it fills."""
        pointers = (ctypes.c_void_p * len(outputs))(*(tensor.ctypes.data for tensor in outputs))
        found = np.zeros(capacity, self.detection)
        arguments = (
            pointers,
            *image_shape,
            min_score,
            found.ctypes.data_as(ctypes.c_void_p),
            capacity,
        )
        return lambda: self.function(*arguments), found

    def __call__(self, *arguments, **options):
        call, found = self.bound(*arguments, **options)
        return found[: call()]
