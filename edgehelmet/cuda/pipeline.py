"""Upload, letterbox, network, decode, NMS and download, replayed as one CUDA graph."""

import logging
import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from cuda.bindings import driver as cu

from edgehelmet.backends.base import DeviceNetwork, Heads
from edgehelmet.cuda.compiler import Kernel, blocks_for
from edgehelmet.cuda.driver import DeviceBuffer, Graph, MappedBuffer, Stream, call, current_gpu
from edgehelmet.cuda.records import CANDIDATE, CONTENDER_BYTES, KEY_BYTES, describe_heads
from edgehelmet.cuda.upload import Upload, staged_bytes
from edgehelmet.detections import Detections
from edgehelmet.errors import CudaError
from edgehelmet.frames import Frame, frame_size
from edgehelmet.heads import Layout
from edgehelmet.runtime.decode import Thresholds, to_detections
from edgehelmet.runtime.letterbox import Placement, sampled_rows
from edgehelmet.shapes import Shape

log = logging.getLogger(__name__)


class CudaPipeline:
    """Knows nothing of the network but that it can enqueue on a stream. One thread at a time."""

    def __init__(self, network: DeviceNetwork, shape: Shape, batch: int, layout: Layout) -> None:
        self._network, self._shape, self._batch, self.layout = network, shape, batch, layout
        self._gpu = gpu = current_gpu()
        self._output_shapes = layout.output_shapes(batch, *shape)
        item = np.dtype(network.dtype).itemsize

        names = (f"letterbox_{network.dtype}", f"decode_{network.dtype}", "find_rivals", "settle")
        self._letterbox, self._decode, self._find_rivals, self._settle = (Kernel(gpu, name) for name in names)
        with gpu.current():
            self._stream = Stream(gpu)
            self._upload = Upload(gpu, batch, 0)
            self._images = DeviceBuffer(gpu, batch * 3 * math.prod(shape) * item)
            self._outputs = [DeviceBuffer(gpu, math.prod(output) * item) for output in self._output_shapes]
            self._heads = describe_heads(layout, shape, [output.pointer for output in self._outputs], item)
            self._cells = int(self._heads["cells"])
            room = batch * self._cells
            self._candidates = DeviceBuffer(gpu, room * CANDIDATE.itemsize)
            self._rivals = DeviceBuffer(gpu, room * KEY_BYTES)
            self._contenders = DeviceBuffer(gpu, room * CONTENDER_BYTES)
            self._kept, self._counts = MappedBuffer(gpu, room * CANDIDATE.itemsize), MappedBuffer(gpu, batch * 4)
        self._graphs: dict[int, Graph] = {}  # by the bytes that they upload
        self.uses_graph = True

    def __call__(self, frames: Sequence[Frame], thresholds: Thresholds) -> list[Detections]:
        places = [Placement.fit(*frame_size(frame), self._shape) for frame in frames]
        frames = [
            sampled_rows(frame, place) if isinstance(frame, np.ndarray) else frame
            for frame, place in zip(frames, places, strict=True)
        ]
        frame_bytes = staged_bytes(frames)
        with self._gpu.current():
            if frame_bytes > self._upload.capacity:
                self._graphs.clear()
                self._upload = Upload(self._gpu, self._batch, frame_bytes)
            self._upload.stage(frames, places, thresholds)
            if frame_bytes in self._graphs:
                self._graphs[frame_bytes].launch()
            else:
                self._enqueue(frame_bytes)  # TensorRT and cuDNN must run once before they can be captured
                self._stream.wait()
                self._capture(frame_bytes)
            self._stream.wait()

        kept, counts = self._kept.bytes.view(CANDIDATE).reshape(self._batch, -1), self._counts.bytes.view(np.int32)
        found = []
        for slot, place in enumerate(places):
            boxes = kept[slot, : counts[slot]]
            boxes = boxes[boxes["key"].argsort()[::-1]]
            found.append(to_detections(boxes["box"], boxes["logit"], boxes["class_id"], place))
        return found

    def heads(self) -> Heads:
        """The head tensors of the last call."""
        outputs = [np.empty(shape, self._network.dtype) for shape in self._output_shapes]
        with self._gpu.current():
            for output, buffer in zip(outputs, self._outputs, strict=True):
                call(cu.cuMemcpyDtoH, output.ctypes.data, buffer.pointer, output.nbytes)
        return [output.astype(np.float32) for output in outputs]

    def _capture(self, frame_bytes: int) -> None:
        if not self.uses_graph:
            return
        try:
            self._graphs[frame_bytes] = Graph(self._gpu, self._stream, partial(self._enqueue, frame_bytes))
        except CudaError as error:
            self.uses_graph = False
            log.warning("The network cannot be captured in a CUDA graph, so each step is launched by itself: %s", error)

    def _enqueue(self, frame_bytes: int) -> None:
        stream, batch, cells = self._stream.handle, self._batch, np.int32(self._cells)
        jobs = np.uint64(self._upload.jobs_pointer)
        buffers = (self._images, self._candidates, self._rivals, self._contenders, self._kept, self._counts)
        images, candidates, rivals, contenders, kept, counts = (np.uint64(buffer.pointer) for buffer in buffers)

        self._upload.enqueue(stream, frame_bytes)
        self._letterbox.launch(
            stream, (blocks_for(math.prod(self._shape)), batch, 1), jobs, images, *map(np.int32, self._shape)
        )
        self._network.enqueue(self._images.pointer, [output.pointer for output in self._outputs], stream)
        self._decode.launch(stream, (blocks_for(self._cells), batch, 1), jobs, self._heads, candidates, rivals)
        self._find_rivals.launch(
            stream, (blocks_for(4 * self._gpu.multiprocessors, batch), batch, 1), jobs, candidates, rivals, cells
        )
        self._settle.launch(stream, (batch, 1, 1), jobs, candidates, rivals, contenders, kept, counts, cells)
