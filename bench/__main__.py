"""Usage: python -m bench [NAME ...]. Exits 1 when a figure misses its target."""

import sys

from bench import capsules, dashboard, disk, live, plugin, queries, rerun, streams, throughput

BENCHMARKS = {
    module.__name__.rpartition(".")[2]: module
    for module in (throughput, disk, streams, queries, rerun, plugin, capsules, live, dashboard)
}

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"No benchmark is named {', '.join(unknown)}. Choose from: {', '.join(BENCHMARKS)}.")
missed = False
for name in sys.argv[1:] or BENCHMARKS:
    print(f"{name}: {BENCHMARKS[name].__doc__.splitlines()[0]}")
    for figure in BENCHMARKS[name].measure():
        print(f"  {figure}", flush=True)
        missed |= not figure.met
sys.exit(missed)
