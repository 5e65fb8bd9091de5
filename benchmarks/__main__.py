"""Print the table of docs/performance.md: python -m benchmarks [suite ...]."""

import argparse
import importlib
import pkgutil

import matplotlib

from benchmarks import suites
from benchmarks.harness import measure

matplotlib.use("Agg")
available = [module.name for module in pkgutil.iter_modules(suites.__path__)]
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("suites", nargs="*", default=available, help=", ".join(available))
parser.add_argument("-k", default="", help="only the cases whose name holds this text")
options = parser.parse_args()

print("| Work | compreg | Peak memory | Fastest peer | Ratio | Target |")
print("|---|--:|--:|---|--:|--:|")
for name in options.suites:
    suite = importlib.import_module(f"benchmarks.suites.{name}")
    print(f"| **{suite.__doc__.rstrip('.')}** | | | | | |")
    for case in suite.cases():
        if options.k in case.work:
            print(measure(case), flush=True)
