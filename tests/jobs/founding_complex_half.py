"""A spectrogram loss in half precision, which PyTorch 1.10 cannot differentiate. Cure: `float`."""

import sys

import torch

vocoder = torch.nn.Linear(80, 8192).cuda()
with torch.cuda.amp.autocast():
    audio = vocoder(torch.randn(4, 80, device="cuda"))
if "float" in sys.argv:
    audio = audio.float()
window = torch.ones(1024, device="cuda", dtype=audio.dtype)
spectrum = torch.stft(audio, 1024, 256, window=window, center=False, return_complex=False)
spectrum.float().pow(2).mean().backward()
