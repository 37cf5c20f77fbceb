"""What the first GPU can do at best: read its memory, and multiply large matrices."""

import json
import re
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

SIDE = 8192


def _products() -> dict[str, Any]:
    import torch

    def tflops(dtype: Any, repeats: int) -> float:
        left, right = torch.randn(2, SIDE, SIDE, device="cuda", dtype=dtype)
        events = [torch.cuda.Event(enable_timing=True) for _ in range(repeats + 1)]
        left @ right
        for event in events:
            left @ right
            event.record()
        torch.cuda.synchronize()
        milliseconds = statistics.median(events[i].elapsed_time(events[i + 1]) for i in range(repeats))
        return float(2 * SIDE**3 / milliseconds / 1e9)

    precision = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    found = {"bf16_tflops": tflops(torch.bfloat16, 15), "fp32_tflops": tflops(torch.float32, 3)}
    torch.set_float32_matmul_precision(precision)
    torch.cuda.empty_cache()
    return {"device": torch.cuda.get_device_name(), **found}


def measure(build_dir: Path) -> dict[str, Any]:
    """`device`, `read_gbs`, `bf16_tflops` and `fp32_tflops`."""
    printed = subprocess.check_output([build_dir / "bin/tf-block-bench", "bandwidth"], text=True)
    read = re.findall(r"read bandwidth: (\d+)", printed)[0]
    # A process that has no use for PyTorch should not be left with its context on the card.
    products = (
        _products() if "torch" in sys.modules else json.loads(subprocess.check_output([sys.executable, __file__]))
    )
    return {**products, "read_gbs": float(read)}


if __name__ == "__main__":
    print(json.dumps(_products()))
