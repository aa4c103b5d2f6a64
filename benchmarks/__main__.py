"""Run every benchmark, or those named, each in a process of its own. Keep the machine idle."""

import pkgutil
import subprocess
import sys

import benchmarks

known = [m.name for m in pkgutil.iter_modules(benchmarks.__path__) if not m.name.startswith("_")]
chosen = sys.argv[1:] or known
if unknown := set(chosen) - set(known):
    sys.exit(f"no benchmark {', '.join(sorted(unknown))}; there are {', '.join(known)}")
for name in chosen:
    print(f"## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
