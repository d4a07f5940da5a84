"""Shows that scratchpad allocates through the resource that Python's rmm has set. Needs a GPU.

pip install dist/*.whl rmm-cu12 && python -P allocate.py
"""

from pathlib import Path

import rmm
import scratchpad

SIZE = 1 << 20

pool = rmm.mr.PoolMemoryResource(rmm.mr.CudaMemoryResource(), initial_pool_size=16 * SIZE)
counted = rmm.mr.StatisticsResourceAdaptor(pool)
rmm.mr.set_current_device_resource(counted)

total = scratchpad.fill_and_sum(SIZE, 3)
counts = counted.allocation_counts
mapped = Path("/proc/self/maps").read_text().splitlines()
copies = {line.split()[-1] for line in mapped if "librmm" in line.rpartition("/")[2]}
print(f"sum {total}; Python's resource served {counts.total_bytes} bytes; librmm: {copies}")
assert (total, counts.total_bytes, counts.current_bytes, len(copies)) == (3 * SIZE, SIZE, 0, 1)
