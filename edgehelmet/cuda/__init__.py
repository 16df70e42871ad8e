"""The kernels, the whole-frame CUDA graph and the CARAFE plugin. None of it needs torch."""
