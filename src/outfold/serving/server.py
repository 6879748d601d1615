"""The Uvicorn server around the application: its socket, workers, logging and shutdown."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn
from uvicorn.config import LOGGING_CONFIG
from uvicorn.supervisors import Multiprocess

from outfold.exceptions import OptionError
from outfold.serving.app import build_app
from outfold.serving.metrics import MULTIPROCESS_VARIABLE
from outfold.serving.reloading import load_served_model
from outfold.serving.scoring import ReasonSettings

_SHUTDOWN_TIMEOUT_SECONDS = 30
_WORKER_TIMEOUT_SECONDS = 60  # a worker answers its supervisor only after its imports

_logger = logging.getLogger(__name__)


def run_server(
    path: Path, host: str, port: int, worker_count: int, api_key: str | None, settings: ReasonSettings
) -> None:
    """Serve the model file at `path` until SIGTERM or SIGINT, and then finish the requests in flight."""
    loggers = {"outfold.serving": {"handlers": ["default"], "level": "INFO", "propagate": False}}
    config = uvicorn.Config(
        partial(build_app, path, api_key, settings),
        factory=True,
        workers=worker_count,
        ws="none",
        log_config=LOGGING_CONFIG | {"loggers": LOGGING_CONFIG["loggers"] | loggers},
        access_log=False,  # a client can put a row's values in the URL
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        timeout_worker_healthcheck=_WORKER_TIMEOUT_SECONDS,
    )
    with _bind_socket(host, port) as bound_socket, _return_on_signal():
        # This reports an invalid file once, and fills Numba's cache before the workers start.
        digest = load_served_model(path, settings).digest
        url_host = f"[{host}]" if ":" in host else host
        _logger.info("Serving model %s at http://%s:%d", digest, url_host, bound_socket.getsockname()[1])
        if worker_count == 1:
            uvicorn.Server(config).run([bound_socket])
        else:
            with _share_metrics():
                Multiprocess(config, [bound_socket]).run()


@contextmanager
def _bind_socket(host: str, port: int) -> Iterator[socket.socket]:
    """Yield a bound socket. It refuses connections until a warm worker listens on it."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP) as bound_socket:
        bound_socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            bound_socket.bind((host, port))
        except OSError as error:
            message = f"Cannot listen on {host}:{port}: {error.strerror}. Choose another `host=` or `port=`."
            raise OptionError(message) from error
        yield bound_socket


@contextmanager
def _return_on_signal() -> Iterator[None]:
    """End the block normally on SIGTERM or SIGINT, which Uvicorn raises again after its graceful shutdown."""
    if threading.current_thread() is not threading.main_thread():  # only that thread receives signals
        yield
        return
    handlers = {number: signal.signal(number, signal.default_int_handler) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


@contextmanager
def _share_metrics() -> Iterator[None]:
    """Give the workers that start in the block a directory through which each one reports the metrics of all."""
    with TemporaryDirectory(prefix="outfold-metrics-") as directory:
        os.environ[MULTIPROCESS_VARIABLE] = directory
        try:
            yield
        finally:
            del os.environ[MULTIPROCESS_VARIABLE]
