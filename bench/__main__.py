"""Runs the benchmarks, and prints their figures.

Usage: python -m bench [NAME ...]. Exits 1 when a figure misses its target.

BENCH_SCALE=0.02 shrinks the benchmarks in SLOW to a smoke run, in which a miss does not count.
BENCH_CACHE moves the folder that other tools are installed in, from .bench_cache.
"""

import sys

from bench import (
    bisecting,
    blame,
    capsules,
    dashboard,
    disk,
    explain,
    gateways,
    live,
    longruns,
    offloading,
    plugin,
    postgres,
    queries,
    rerun,
    scale,
    soak,
    startup,
    streams,
    suites,
    sync,
    throughput,
    transcripts,
    workspace,
)
from bench.common import SCALE

QUICK = (throughput, disk, streams, queries, startup, rerun, plugin, capsules, offloading, live, dashboard, workspace)
SLOW = (bisecting, blame, explain, gateways, longruns, postgres, scale, soak, suites, sync, transcripts)
BENCHMARKS = {module.__name__.rpartition(".")[2]: module for module in (*QUICK, *SLOW)}

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"No benchmark is named {', '.join(unknown)}. Choose from: {', '.join(BENCHMARKS)}.")
missed = False
for name in sys.argv[1:] or BENCHMARKS:
    print(f"{name}: {BENCHMARKS[name].__doc__.splitlines()[0]}")
    is_full_size = SCALE == 1 or BENCHMARKS[name] in QUICK
    for figure in BENCHMARKS[name].measure():
        print(f"  {figure}", flush=True)
        if is_full_size and not figure.met:
            missed = True
sys.exit(missed)
