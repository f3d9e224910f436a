"""Generate a filter whose size and kernel a processor can change, and work out the writes for another kernel.

Usage: python examples/video_filter.py [FOLDER]
"""

import json
import sys
from pathlib import Path

import numpy as np

import convstream

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "build/video_filter")
core = convstream.filter("gaussian:3", height=12, width=16, runtime="size,kernel", output=folder)
print(core)
print(convstream.verify(core))

# A bright square on black. The hardware starts with the generated kernel, so it comes out blurred.
picture = np.pad(np.full((4, 4), 200), [(4, 4), (6, 6)])
print(convstream.run(core, picture).output.reshape(12, 16)[2:7, 4:9])

# The same core with other values. Their reset values are the words that software writes to change over.
other = core.rebuilt(steps=[np.eye(3) / 3], height=8, width=10)
offsets = {entry["name"]: entry["offset"] for entry in json.loads((folder / "manifest.json").read_text())["registers"]}
for name, value in other.register_values.items():
    print(f"write {value:6} to 0x{offsets[name]:02X} ({name})")
