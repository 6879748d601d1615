"""Run the accuracy peers once and store their losses and times in results/peers.json."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from datasets import DATASETS, compute_test_loss, write_split
from measurement import time_call
from peer_fit import PEERS

BENCHMARK_DIRECTORY = Path(__file__).parent
RESULTS_PATH = BENCHMARK_DIRECTORY / "results" / "peers.json"


def main():
    """Run each peer on the datasets for which it has no stored result."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="directory of the real datasets")
    parser.add_argument("work", type=Path, help="working directory")
    parser.add_argument("--peers", nargs="+", default=list(PEERS), choices=PEERS)
    options = parser.parse_args()
    results = json.loads(RESULTS_PATH.read_text()) if RESULTS_PATH.exists() else {}
    for peer in options.peers:
        for name in [name for name in DATASETS if name not in results.setdefault(peer, {})]:
            directory = write_split(name, options.data, options.work)
            command = [sys.executable, BENCHMARK_DIRECTORY / "peer_fit.py", peer, name, directory]
            seconds = round(time_call(subprocess.run, command, check=True), 2)
            loss = compute_test_loss(name, directory, directory / f"{peer}.csv")
            results[peer][name] = {"loss": loss, "seconds": seconds}
            RESULTS_PATH.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
