"""The ASGI application: routes, authentication and error responses."""

import logging
import secrets
import time
import traceback
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from outfold.exceptions import OptionError
from outfold.model.model import Model
from outfold.model.serialization import MODEL_FILENAME
from outfold.serving.metrics import ServerMetrics
from outfold.serving.openapi import build_openapi_document
from outfold.serving.protocol import DIGEST_HEADER, MAX_BODY_BYTES, RequestError, decode_rows, parse_query
from outfold.serving.reloading import ModelReloader, load_served_model
from outfold.serving.scoring import ReasonSettings, ServedModel

type _Handler = Callable[[Request, ServedModel], Awaitable[Response]]

_MAX_INLINE_BODY_BYTES = 8192  # a smaller request takes too little time to be worth a worker thread
_JSON_MEDIA_TYPE = "application/json"

_logger = logging.getLogger(__name__)


def build_app(model: Model | Path, api_key: str | None, settings: ReasonSettings) -> Starlette:
    """Return a warm application for `model`, or for the latest valid content of that model file."""
    if isinstance(model, Model):
        with TemporaryDirectory() as directory:  # the digest is that of the file
            model.save(path := Path(directory, MODEL_FILENAME))
            served = load_served_model(path, settings)
        service = PredictionService(lambda: served, api_key)
    else:
        reloader = ModelReloader(model, settings)
        service = PredictionService(reloader.get_model, api_key)
        reloader.on_reload = service.metrics.record_reload
    return Starlette(routes=service.build_routes(), exception_handlers={HTTPException: service.handle_routing_error})


class PredictionService:
    """The endpoints for the model that `get_model` returns. With an `api_key`, only `/health` is public."""

    def __init__(self, get_model: Callable[[], ServedModel], api_key: str | None) -> None:
        self._get_model, self._api_key = get_model, api_key
        self.metrics = ServerMetrics(get_model().model)

    def build_routes(self) -> list[Route]:
        """Return the route of each endpoint."""
        return [
            Route("/predict", self._predict_and_record, methods=["POST"]),
            Route("/health", self._get_health),
            Route("/metrics", self._get_metrics),
            Route("/openapi.json", self._get_openapi_document),
        ]

    async def handle_routing_error(self, request: Request, error: Exception) -> Response:
        """Answer an unknown path or method in the format of every other error."""
        assert isinstance(error, HTTPException)
        content = RequestError(f"{error.detail}. The endpoints are described in /openapi.json.").content
        return _build_response(self._get_model(), content, error.status_code, error.headers)

    async def _predict_and_record(self, request: Request) -> Response:
        start_time = time.perf_counter()
        response = await self._call_protected(self._predict, request)
        self.metrics.record_request(response.status_code, time.perf_counter() - start_time)
        return response

    async def _predict(self, request: Request, served: ServedModel) -> Response:
        options = parse_query(request.query_params.multi_items()) if request.scope["query_string"] else {}
        body = await _read_body(request)
        if options or len(body) > _MAX_INLINE_BODY_BYTES:  # the event loop must stay free for other requests
            return await run_in_threadpool(self._score_body, served, body, options)
        return self._score_body(served, body, options)

    def _score_body(self, served: ServedModel, body: bytes, options: Mapping[str, Any]) -> Response:
        rows, is_list = decode_rows(body)
        scored = served.score_rows(rows, options)
        self.metrics.record_rows(scored)
        return _build_response(served, scored.records if is_list else scored.records[0])

    async def _get_health(self, request: Request) -> Response:
        served = self._get_model()
        return _build_response(served, {"status": "ok", "digest": served.digest})

    async def _get_metrics(self, request: Request) -> Response:
        async def render_metrics(request: Request, served: ServedModel) -> Response:
            text = self.metrics.render_text(served.digest)
            return Response(text, headers={DIGEST_HEADER: served.digest}, media_type=CONTENT_TYPE_PLAIN_0_0_4)

        return await self._call_protected(render_metrics, request)

    async def _get_openapi_document(self, request: Request) -> Response:
        async def render_document(request: Request, served: ServedModel) -> Response:
            root_path, has_api_key = request.scope.get("root_path", ""), self._api_key is not None
            document = await run_in_threadpool(build_openapi_document, served, root_path, has_api_key)
            return _build_response(served, document)

        return await self._call_protected(render_document, request)

    async def _call_protected(self, handler: _Handler, request: Request) -> Response:
        """Check the API key, call `handler` with the current model, and convert any exception to a response."""
        served = self._get_model()
        if self._api_key is not None and not _has_bearer_token(request, self._api_key):
            content = RequestError("Pass the API key in the header `Authorization: Bearer KEY`.").content
            return _build_response(served, content, 401, {"www-authenticate": "Bearer"})
        try:
            return await handler(request, served)
        except RequestError as error:
            return _build_response(served, error.content, error.status)
        except OptionError as error:
            return _build_response(served, RequestError(str(error)).content, 422)
        except ClientDisconnect:
            return _build_response(served, RequestError("The body is incomplete.").content, 400)
        except Exception as error:
            # The exception's message can quote a row's values, so only its type and its frames are logged.
            frames = "".join(traceback.format_tb(error.__traceback__))
            _logger.error("A request raised %s:\n%s", type(error).__name__, frames)
            return _build_response(served, RequestError("Internal error. See the server's log.").content, 500)


def _has_bearer_token(request: Request, expected_token: str) -> bool:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and secrets.compare_digest(token.encode("latin-1"), expected_token.encode())


async def _read_body(request: Request) -> bytes:
    """Return the body. Raise RequestError as soon as its declared or its received size exceeds the limit."""
    body = bytearray()
    if int(request.headers.get("content-length", 0)) <= MAX_BODY_BYTES:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                break
        else:
            return bytes(body)
    raise RequestError(f"The body exceeds the limit of {MAX_BODY_BYTES >> 20} MiB. Send fewer rows.", 413)


def _build_response(
    served: ServedModel, content: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    all_headers = {DIGEST_HEADER: served.digest, **(headers or {})}
    return Response(msgspec.json.encode(content), status, all_headers, _JSON_MEDIA_TYPE)
