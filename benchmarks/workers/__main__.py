"""Call one worker function, and save the arrays that it returns with the peak memory."""

import importlib
import json
import re
import sys
from pathlib import Path

import numpy as np

name, output, arguments = sys.argv[1:]
module, function = name.split(".")
worker = getattr(importlib.import_module(f"benchmarks.workers.{module}"), function)
result = worker(**json.loads(arguments))
# Linux's own high-water mark: getrusage would inherit the parent's.
peak = re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
np.savez(output, peak_gib=int(peak[1]) / 2**20, **result)
