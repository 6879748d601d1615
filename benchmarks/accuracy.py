"""Compare outfold with the stored peer results on the real datasets. Unknown options are passed to `outfold fit`."""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean

from datasets import DATASETS, HOLDOUT_DATASETS, TUNING_DATASETS, compute_test_loss, write_split
from measurement import OUTFOLD, measure_command, print_header, print_row
from peers import RESULTS_PATH


def run_outfold(name, directory, fit_options):
    """Fit the split of dataset `name` in `directory`. Return the test loss, the seconds and the reported loss."""
    dataset, output = DATASETS[name], directory / "outfold"
    paths = [directory / "train.csv", "--test", directory / "test.csv", "-o", output, "--overwrite"]
    usage = measure_command(
        OUTFOLD, "fit", *paths, "--target", dataset.target, "--metric", dataset.metric, *fit_options
    )
    return {
        "loss": compute_test_loss(name, directory, output / "predictions.csv"),
        "seconds": usage.seconds,
        "reported": json.loads((output / "summary.json").read_text())["scores"][dataset.metric]["value"],
    }


def main():
    """Print a row for each dataset, and the geometric means."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", type=Path, help="directory of the real datasets")
    parser.add_argument("work", type=Path, help="working directory")
    parser.add_argument("--tables", nargs="+", default=list(DATASETS), choices=DATASETS)
    options, fit_options = parser.parse_known_args()
    peers, seconds, ratios = json.loads(RESULTS_PATH.read_text()), {}, {}
    print_header("table", "test loss", "seconds", "reported / test", *(f"loss / {peer}'s" for peer in peers))
    for name in options.tables:
        result = run_outfold(name, write_split(name, options.data, options.work), fit_options)
        loss, seconds[name] = result["loss"], result["seconds"]
        ratios[name] = [result["reported"] / loss, *(loss / peer[name]["loss"] for peer in peers.values())]
        print_row(name, f"{loss:.5g}", f"{seconds[name]:.1f}", *(f"{ratio:.3f}" for ratio in ratios[name]))
    for label, group in {"tuning": TUNING_DATASETS, "holdout": HOLDOUT_DATASETS, "all": DATASETS}.items():
        if names := [name for name in group if name in ratios]:
            mean_seconds = geometric_mean(seconds[name] for name in names)
            mean_ratios = map(geometric_mean, zip(*(ratios[name] for name in names), strict=True))
            print_row(f"geometric mean, {label}", "", f"{mean_seconds:.1f}", *(f"{ratio:.3f}" for ratio in mean_ratios))
    peer_seconds = [geometric_mean(peer[name]["seconds"] for name in ratios) for peer in peers.values()]
    print_row("the peer's seconds", "", "", "", *(f"{value:.1f}" for value in peer_seconds))


if __name__ == "__main__":
    main()
