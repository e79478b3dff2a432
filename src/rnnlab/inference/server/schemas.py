"""The bodies of requests and responses."""

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from rnnlab.config.keys import get_keys
from rnnlab.config.options import SamplingOptions
from rnnlab.inference.server.limits import MAX_GENERATED_TOKENS, MAX_INPUTS, MAX_TEXT_LENGTH

_SAMPLING_DOCS = {name: key.doc for name, key in get_keys(SamplingOptions).items()}


class PredictRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    inputs: list[object] = Field(
        max_length=MAX_INPUTS,
        description="Each a text, a nested list of numbers, a table as a list of row objects, or a file as "
        '{"base64": ...}, according to the model.',
        examples=[["A fine film"]],
    )


class PredictResponse(BaseModel):
    predictions: list[dict[str, JsonValue]] = Field(description="For each input, the object of `predict --json`.")


class GenerateRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    prompt: str = Field("", max_length=MAX_TEXT_LENGTH, description=_SAMPLING_DOCS["prompt"])
    length: int = Field(500, le=MAX_GENERATED_TOKENS, description="The maximum number of new tokens.")
    temperature: float = Field(SamplingOptions.temperature, description=_SAMPLING_DOCS["temperature"])
    top_k: int | None = Field(SamplingOptions.top_k, description=_SAMPLING_DOCS["top_k"])
    top_p: float = Field(SamplingOptions.top_p, description=_SAMPLING_DOCS["top_p"])
    seed: int | None = Field(SamplingOptions.seed, description=_SAMPLING_DOCS["seed"])


class GenerateResponse(BaseModel):
    text: str = Field(description="The prompt and its continuation.")


class HealthResponse(BaseModel):
    status: str
    kind: str = Field(description="The model's task.kind.")
