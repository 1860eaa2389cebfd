"""Half-precision attention, after another package has loaded cuBLAS by its name.

A reconstruction: the report, from fairseq, never found its cause. Cure: LD_LIBRARY_PATH.
"""

import ctypes

ctypes.CDLL("libcublas.so.13", ctypes.RTLD_GLOBAL)

import torch  # noqa: E402

attention = torch.nn.MultiheadAttention(768, 12, bias=False).cuda().half()
frames = torch.randn(100, 4, 768, device="cuda", dtype=torch.float16)
attention(frames, frames, frames)
