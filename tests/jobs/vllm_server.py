"""A small Llama with dummy weights under vLLM.

Usage: vllm_server.py LENGTH SHARE LAYERS AFTERWARDS SETTINGS

AFTERWARDS is the bytes that the job then takes for itself. SETTINGS is JSON, for vLLM.
Each line that begins with "counter" has the time, and the bytes of PyTorch's tensors.
"""

import gc
import json
import sys
import time
from pathlib import Path

import torch
from vllm import LLM, SamplingParams

CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 1024,
    "intermediate_size": 4096,
    "num_attention_heads": 8,
    "num_hidden_layers": int(sys.argv[3]),
    "vocab_size": 32000,
    "max_position_embeddings": 1 << 18,
    "torch_dtype": "float16",
}


def show():
    print("counter", time.time(), torch.cuda.memory_allocated(), flush=True)


if __name__ == "__main__":
    gc.freeze()  # or vLLM's many collections walk all that it has imported
    Path("model").mkdir(exist_ok=True)
    Path("model/config.json").write_text(json.dumps(CONFIG))
    server = LLM(
        "model",
        load_format="dummy",
        skip_tokenizer_init=True,
        max_model_len=int(sys.argv[1]),
        gpu_memory_utilization=float(sys.argv[2]),
        compilation_config={
            "mode": 0,
            "cudagraph_mode": "FULL_DECODE_ONLY",
            "cudagraph_capture_sizes": [256],
        },
        **{"max_num_batched_tokens": 256, "max_num_seqs": 256, **json.loads(sys.argv[5])},
    )
    show()
    server.generate(
        [{"prompt_token_ids": [1, 5, 6]}],
        SamplingParams(temperature=0, max_tokens=2, detokenize=False),
    )
    show()
    own = torch.empty(int(sys.argv[4]), dtype=torch.uint8, device="cuda")
    show()
