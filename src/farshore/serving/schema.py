"""What the OpenAPI document says. Bodies are not validated by it, since `/predict` takes two media types."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from farshore.serving.limits import MAX_FILES, MAX_REQUESTS, MAX_SAMPLES


class Prediction(BaseModel):
    """Has the fields that suit the model's target type."""

    model_config = ConfigDict(extra="allow")

    input: str = Field(description="The file's name, the row's ID, or the sample's place.")
    label: str | list[str] | None = Field(None, description="A class or a list of tags; null if the model abstained.")
    confidence: float | None = None
    value: float | None = Field(None, description="A number, in the label's units.")
    low: float | None = Field(None, description="With `high`, a 90% interval.")
    high: float | None = None
    start: float | None = Field(None, description="Where a window starts: in readings, or for audio in seconds.")
    mask: str | None = Field(None, description="A PNG in base64, whose pixel values are places in `classes`.")


class Predictions(BaseModel):
    predictions: list[Prediction]
    classes: list[str] | None = Field(None, description="Only with masks.")
    warnings: list[str] | None = Field(None, description="Only where something may make the answers wrong.")


class Error(BaseModel):
    detail: str = Field(description="The cause and the next step.")


def _holding(name: str, items: dict[str, Any]) -> dict[str, Any]:
    listed = {"type": "array", "minItems": 1, "items": items}
    return {"schema": {"type": "object", "required": [name], "properties": {name: listed}}}


BODY = {
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": _holding("files", {"type": "string", "format": "binary"}),
            "application/json": _holding(
                "inputs", {"oneOf": [{"type": "string"}, {"type": "object"}, {"type": "array", "items": {}}]}
            ),
        },
    }
}
RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"model": Predictions},
    400: {"model": Error, "description": f"The body is neither JSON nor multipart, or has over {MAX_FILES:,} files."},
    413: {"model": Error, "description": "The request is past a limit."},
    422: {"model": Error, "description": "An input or an option cannot be used."},
    503: {"model": Error, "description": f"{MAX_REQUESTS} requests are waiting."},
}


def describe(about: dict[str, Any], megabytes: float) -> str:
    return (
        f"A model for {about['modality']} data, with the target type `{about['target_type']}`. A body may have "
        f"{megabytes:g} MB and {MAX_FILES:,} files, and a file or a list {MAX_SAMPLES:,} samples. "
        "No path or address in a request is ever opened."
    )
