"""Every timing in one command: each feature, through each interface, beside its fastest peer.

Each part runs in a process of its own. Other arguments, such as `--seed 7 --count 4`, choose the drawn shapes.
"""

import os
import subprocess
import sys
from pathlib import Path

from common import arguments

AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}

if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="+", metavar="PART", help="such as paper, drawn, one-core, avx2 or inference")
    options, shapes = parser.parse_known_args()
    data = ["--data", str(options.data)]
    drawn = ["training.py", "headline", "drawn", "--eager", *data, *shapes]
    parts = {
        "paper": ["training.py", "headline", *data],
        "large": ["training.py", "large", "dense", "--eager", *data],
        "ordinary": ["training.py", "ordinary", "middle", "--eager", *data],
        "drawn": ["training.py", "drawn", "--eager", *data, *shapes],
        "one-core": drawn,
        "avx2": [*drawn, "--fp32"],
        "inference": ["inference.py", *data],
        "threads": ["threads.py", *data],
        "reading": ["reading.py"],
        "layers": ["torch_dropout.py"],
        "convnet": ["convnet.py", *data],
    }
    if unknown := set(options.only or ()) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}: choose from {', '.join(parts)}")
    for name in options.only or parts:
        script, *rest = parts[name]
        print(f"\n## {name}\n", flush=True)
        pinned = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))] if name == "one-core" else []
        command = [*pinned, sys.executable, str(Path(__file__).with_name(script)), *rest]
        subprocess.run(command, env=os.environ | (AVX2 if name == "avx2" else {}), check=True)
