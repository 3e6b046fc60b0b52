"""Every benchmark, each beside its peer: python -m benchmarks [NAME...]. Exits with 1 if a target was missed."""

import subprocess
import sys

NAMES = ("broker", "waits", "sweeps", "transfers", "interfaces", "dashboard", "provider", "ngsub", "discovery", "arc")

missed = []
for name in sys.argv[1:] or NAMES:
    print(f"\n== {name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode:
        missed.append(name)
sys.exit(f"\nMissed a target, or failed: {', '.join(missed)}" if missed else 0)
