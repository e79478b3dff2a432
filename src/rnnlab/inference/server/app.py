"""The HTTP routes."""

import asyncio
import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import TypeVar

from fastapi import FastAPI, HTTPException, Request, Response
from pydantic import BaseModel, ValidationError
from pydantic_core import to_json
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from rnnlab.errors import InputError
from rnnlab.inference.predictor import Predictor
from rnnlab.inference.server import limits, schemas
from rnnlab.inference.server.access import authorize_request
from rnnlab.inference.server.batcher import Batcher, QueueFullError
from rnnlab.inference.server.inputs import check_total_size, predict_json_inputs

BodyT = TypeVar("BodyT", bound=BaseModel)


def create_app(predictor: Predictor, token: str | None = None) -> ASGIApp:
    """Return the application that serves `predictor`. With a `token`, the POST routes require it."""
    batcher = Batcher(functools.partial(predict_json_inputs, predictor), limits.MAX_INPUTS, limits.MAX_QUEUED_REQUESTS)

    @asynccontextmanager
    async def manage_lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        batcher.close()

    app = FastAPI(title=f"rnnlab: {predictor.config.task.name}", version=version("rnnlab"), lifespan=manage_lifespan)

    @app.post("/predict", response_model=schemas.PredictResponse, openapi_extra=_describe_body(schemas.PredictRequest))
    async def predict_inputs(request: Request) -> Response:
        """Return one prediction for each input."""

        async def compute_result(body: schemas.PredictRequest) -> object:
            check_total_size(predictor.config.task.kind, predictor.task.input_type, body.inputs)
            return {"predictions": await batcher.predict_inputs(body.inputs)}

        return await _handle_request(request, token, schemas.PredictRequest, compute_result)

    @app.post(
        "/generate", response_model=schemas.GenerateResponse, openapi_extra=_describe_body(schemas.GenerateRequest)
    )
    async def generate_text(request: Request) -> Response:
        """Continue the prompt. Only a language model generates."""

        async def compute_result(body: schemas.GenerateRequest) -> object:
            return {"text": await batcher.run_alone(functools.partial(predictor.generate, **body.model_dump()))}

        return await _handle_request(request, token, schemas.GenerateRequest, compute_result)

    @app.get("/health")
    async def get_health() -> schemas.HealthResponse:
        """Answer immediately, even while the model is busy."""
        return schemas.HealthResponse(status="ok", kind=predictor.config.task.kind)

    async def dispatch_request(scope: Scope, receive: Receive, send: Send) -> None:
        """Call the prediction route directly: FastAPI's routing takes longer than a small model's prediction."""
        if scope.get("method") == "POST" and scope["path"] == "/predict":
            response = await predict_inputs(Request(scope, receive))
            await response(scope, receive, send)
        else:
            await app(scope, receive, send)

    return dispatch_request


def _describe_body(schema: type[BaseModel]) -> dict[str, object]:
    """Return the OpenAPI fields of a route that parses its own body, which FastAPI can't infer."""
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema.model_json_schema()}}}}


async def _handle_request(
    request: Request, token: str | None, schema: type[BodyT], compute_result: Callable[[BodyT], Awaitable[object]]
) -> Response:
    """Authorize `request`, and respond with `compute_result` of its body, or with the error."""
    try:
        authorize_request(request.headers, token)
        return _create_response(await compute_result(schema.model_validate_json(await _read_body(request))))
    except HTTPException as error:
        return _create_response({"detail": error.detail}, error.status_code, error.headers)
    except ValidationError as error:
        first_error = error.errors(include_input=False)[0]
        location = ".".join(map(str, first_error["loc"])) or "body"
        return _create_response({"detail": f"{location}: {first_error['msg']}."}, 422)
    except InputError as error:
        return _create_response({"detail": str(error)}, 422)
    except ClientDisconnect:
        return _create_response({"detail": "The connection closed before the body ended."}, 400)
    except QueueFullError:
        detail = f"{limits.MAX_QUEUED_REQUESTS} requests are already queued. Retry later."
        return _create_response({"detail": detail}, 503, {"Retry-After": "1"})


def _create_response(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(value, inf_nan_mode="null"), status, headers, "application/json")


async def _read_body(request: Request) -> bytearray:
    """Read the body within its timeout, and stop at the limit on its size whether or not a header declares that."""
    _check_body_size(int(request.headers.get("content-length", 0)))
    task = asyncio.current_task()
    assert task is not None
    # asyncio.timeout requires Python 3.11, and asyncio.wait_for would start a task for every request.
    timer = asyncio.get_running_loop().call_later(limits.BODY_TIMEOUT_SECONDS, task.cancel)
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            _check_body_size(len(body))
    except asyncio.CancelledError as error:
        detail = f"The body did not arrive within {limits.BODY_TIMEOUT_SECONDS} seconds. Send it again."
        raise HTTPException(408, detail, {"Connection": "close"}) from error
    finally:
        timer.cancel()
    return body


def _check_body_size(byte_count: int) -> None:
    if byte_count > limits.MAX_BODY_BYTES:
        raise HTTPException(413, f"The body exceeds {limits.MAX_BODY_BYTES:,} bytes. Send fewer inputs per request.")
