"""Stand-ins that work on a real GPU and on the emulated one."""

import ctypes

import numpy as np
from cuda.bindings import driver as cu

from edgehelmet.backends.base import DeviceNetwork
from edgehelmet.cuda.driver import DeviceBuffer, MappedBuffer, call
from tests import oracles


class OnDevice:
    """A copy of an array in GPU memory."""

    def __init__(self, gpu, array):
        self._gpu, self._like = gpu, np.ascontiguousarray(array)
        with gpu.current():
            self._buffer = DeviceBuffer(gpu, array.nbytes)
            call(cu.cuMemcpyHtoD, self._buffer.pointer, self._like.ctypes.data, array.nbytes)
            call(cu.cuStreamSynchronize, cu.CU_STREAM_LEGACY)
        self.pointer = self._buffer.pointer
        self.__cuda_array_interface__ = {
            "shape": array.shape,
            "typestr": array.dtype.str,
            "data": (self.pointer, False),
        }

    def get(self):
        array = np.empty_like(self._like)
        with self._gpu.current():
            call(cu.cuMemcpyDtoH, array.ctypes.data, self.pointer, array.nbytes)
        return array


class HostCallbackNetwork(DeviceNetwork):
    """Runs `function` on the CPU, as a step of the stream, between the pipeline's real kernels."""

    def __init__(self, gpu, function, shape, batch=1, dtype="float32", layout=oracles.FREE):
        self.dtype, self.enqueued = dtype, 0
        shapes = [(batch, 3, *shape), *layout.output_shapes(batch, *shape)]
        with gpu.current():
            self._buffers = [MappedBuffer(gpu, int(np.prod(each)) * np.dtype(dtype).itemsize) for each in shapes]
        images, *heads = (
            buffer.bytes.view(dtype).reshape(each) for buffer, each in zip(self._buffers, shapes, strict=True)
        )
        self.images = images

        def run(_):
            for head, result in zip(heads, function(images), strict=True):
                head[:] = result

        self._callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(run)
        # cuda-bindings wraps a callback for one call only, and a graph calls it many times.
        self._launch = ctypes.CDLL("libcuda.so.1").cuLaunchHostFunc

    def enqueue(self, images, outputs, stream):
        self.enqueued += 1
        source, *results = self._buffers
        call(cu.cuMemcpyDtoHAsync, source.host_pointer, images, source.bytes.size, stream)
        assert self._launch(ctypes.c_void_p(stream), self._callback, None) == 0
        for output, result in zip(outputs, results, strict=True):
            call(cu.cuMemcpyHtoDAsync, output, result.host_pointer, result.bytes.size, stream)


def carafe_case(gpu, nchw, dtype, channels_last, spread=3):
    """Features, logits and output on the device, laid out as TensorRT has them, and a check of that output."""
    batch, channels, height, width = nchw
    rng = np.random.default_rng(nchw)
    features, logits = (
        rng.normal(size=nchw).astype(dtype),
        rng.normal(0, spread, (batch, 100, height, width)).astype(dtype),
    )

    def laid_out(array):
        if not channels_last:
            return array
        padding = -array.shape[1] % 8 if dtype == "float16" else 0
        return np.pad(array.transpose(0, 2, 3, 1), [(0, 0)] * 3 + [(0, padding)], constant_values=np.nan)

    blank = np.full((batch, channels, 2 * height, 2 * width), np.nan, dtype)
    tensors = [OnDevice(gpu, laid_out(array)) for array in (features, logits, blank)]

    def check():
        rounding = 5e-4 if dtype == "float16" else 0
        np.testing.assert_allclose(
            tensors[2].get(), laid_out(oracles.carafe(features, logits)), rtol=rounding, atol=2e-5
        )

    return tensors, check
