"""Compare `outfold serve` with a FastAPI service on loopback, and swap its model every second under load.

Both servers have one Uvicorn worker with uvloop and httptools, no access log, and the same number of trees.
"""

import argparse
import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import count, cycle, islice
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pandas as pd
import psutil
import uvloop
from datasets import DATASETS, write_split
from measurement import print_header, print_row
from serving_peer import fit_pipeline

import outfold
from outfold.model.tree_component import TreeSum

HOST = "127.0.0.1"
CONNECTION_COUNT = 8
STARTUP_TIMEOUT_SECONDS = 120
MEMORY_SAMPLE_COUNT = 10


@dataclass
class LoadResult:
    """The responses to a series of requests."""

    latencies: list[float] = field(default_factory=list)
    digests: set[bytes] = field(default_factory=set)
    error_count: int = 0


@contextmanager
def start_server(*arguments, **environment):
    """Yield the port and the process of `python -m` with `arguments`, once it answers /health."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", *map(str, arguments), "--host", HOST, "--port", str(port)]
    process = psutil.Popen(command, env=os.environ | environment, stderr=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), urlopen(f"http://{HOST}:{port}/health"):
                break
            time.sleep(0.1)
        else:
            raise RuntimeError(f"The server did not start: {command}")
        yield port, process
    finally:
        process.terminate()
        process.wait()


def encode_requests(frame):
    """Return an HTTP request for each row of `frame`."""
    bodies = (json.dumps(row).encode() for row in json.loads(frame.to_json(orient="records")))
    head = b"POST /predict HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
    return [head % len(body) + body for body in bodies]


async def send_requests(port, requests, connection_count, result):
    """Send the iterator `requests` over keep-alive connections. A full HTTP client would be slower than the server."""

    async def run_connection():
        reader, writer = await asyncio.open_connection(HOST, port)
        for request in requests:
            start_time = time.perf_counter()
            writer.write(request)
            status_line, *lines = (await reader.readuntil(b"\r\n\r\n")).rstrip().split(b"\r\n")
            headers = dict(line.split(b": ", 1) for line in lines)
            body = await reader.readexactly(int(headers[b"content-length"]))
            result.latencies.append(time.perf_counter() - start_time)
            result.error_count += status_line != b"HTTP/1.1 200 OK" or b'"prediction"' not in body
            result.digests.add(headers.get(b"outfold-model-digest"))
        writer.close()

    await asyncio.gather(*(run_connection() for _ in range(connection_count)))


def measure_server(name, port, process, requests, seconds):
    """Print the throughput, latency and CPU time at 1 and at 8 connections, and return the best throughput."""
    uvloop.run(send_requests(port, iter(requests[:100]), 1, LoadResult()))
    rates = []
    for connection_count in (1, CONNECTION_COUNT):
        result, start_time, start_cpu = LoadResult(), time.perf_counter(), sum(process.cpu_times()[:2])
        uvloop.run(send_requests(port, iter_until(requests, start_time + seconds), connection_count, result))
        rates.append(len(result.latencies) / (time.perf_counter() - start_time))
        cpu_seconds = (sum(process.cpu_times()[:2]) - start_cpu) / len(result.latencies)
        times = (f"{1000 * value:.2f}" for value in (*np.quantile(result.latencies, [0.5, 0.99]), cpu_seconds))
        print_row(name, connection_count, f"{rates[-1]:,.0f}", *times, result.error_count)
    return max(rates)


def iter_until(requests, deadline):
    """Yield `requests` repeatedly until `deadline`."""
    for request in cycle(requests):
        if time.perf_counter() > deadline:
            return
        yield request


def compare_with_peer(model, directory, target, requests, seconds):
    """Measure both servers, one after the other."""
    tree_count = sum(len(part.trees.roots) for part in model.additive_model.components if isinstance(part, TreeSum))
    train, pipeline_path = pd.read_csv(directory / "train.csv"), directory / "pipeline.joblib"
    fit_pipeline(train.drop(columns=target), train[target], tree_count, pipeline_path)
    print_header("server", "connections", "requests a second", "p50, ms", "p99, ms", "server CPU, ms", "errors")
    with start_server("outfold", "serve", directory / "outfold") as server:
        rate = measure_server("outfold serve", *server, requests, seconds)
    peer = ("uvicorn", "serving_peer:create_app", "--factory", "--no-access-log", "--app-dir", Path(__file__).parent)
    with start_server(*peer, PIPELINE_PATH=str(pipeline_path)) as server:
        peer_rate = measure_server("FastAPI", *server, requests, seconds)
    print(f"\nWith {tree_count:,} trees each, outfold serves {rate / peer_rate:.1f} times the requests a second.\n")


async def measure_swaps(model, path, port, process, requests, request_count):
    """Send `request_count` requests while a distinct model replaces `path` every second, and sample the memory."""

    async def swap_models():
        for index in count(1):
            variant = replace(model, additive_model=model.additive_model.shift_bias(index * 1e-6))
            await asyncio.gather(asyncio.to_thread(variant.save, path), asyncio.sleep(1))

    swaps, result, stream = asyncio.create_task(swap_models()), LoadResult(), cycle(requests)
    print_header("requests", "models served", "errors", "resident memory, MB")
    for _ in range(MEMORY_SAMPLE_COUNT):
        await send_requests(port, islice(stream, request_count // MEMORY_SAMPLE_COUNT), CONNECTION_COUNT, result)
        megabytes = f"{process.memory_info().rss / 1e6:.1f}"
        print_row(f"{len(result.latencies):,}", len(result.digests), result.error_count, megabytes)
    swaps.cancel()
    print(
        "\nDuring the swaps, p50 is {:.2f} ms and p99 is {:.2f} ms.".format(
            *1000 * np.quantile(result.latencies, [0.5, 0.99])
        )
    )


def main():
    """Print the comparison, and then the run with model swaps."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="directory of the real datasets")
    parser.add_argument("work", type=Path, help="working directory, shared with scoring.py")
    parser.add_argument("--table", default="adult", choices=["adult", "bank", "credit", "telco"])
    parser.add_argument("--seconds", type=float, default=5, help="of each comparison; 0 skips them")
    parser.add_argument("--swap-requests", type=int, default=200_000, help="0 skips the run with swaps")
    options = parser.parse_args()
    directory, target = write_split(options.table, options.data, options.work), DATASETS[options.table].target
    if not (directory / "outfold" / "model.outfold").exists():
        outfold.fit(directory / "train.csv", target=target, output=directory / "outfold")
    model = outfold.load(directory / "outfold")
    requests = encode_requests(pd.read_csv(directory / "test.csv"))
    if options.seconds:
        compare_with_peer(model, directory, target, requests, options.seconds)
    if options.swap_requests:
        model.save(path := directory / "swapped.outfold")
        with start_server("outfold", "serve", path) as server:
            uvloop.run(measure_swaps(model, path, *server, requests, options.swap_requests))


if __name__ == "__main__":
    main()
