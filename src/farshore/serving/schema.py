"""The options of a request, and what the OpenAPI document says.

Bodies are not validated by it, since `/predict` takes two media types.
"""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from farshore.serving import limits


class Options(BaseModel):
    """The query of `/predict`: the flags of `farshore predict` of the same names."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    abstain: float = Field(default=0.0, ge=0, le=1, description="Give no label below this confidence.")
    probabilities: bool = Field(default=False, description="Add `p_<class>` for each class.")
    unfamiliar: bool = Field(default=False, description="Add how unlike the training data an input is, from 0 to 1.")


class Prediction(BaseModel):
    """Has the fields that suit the model's target type."""

    model_config = ConfigDict(extra="allow")

    input: str = Field(description="The file's name, the row's ID, or the sample's place.")
    label: str | list[str] | None = Field(None, description="A class or a list of tags; null if the model abstained.")
    confidence: float | None = None
    set: list[str] | None = Field(None, description="Under --coverage: the classes that cannot be ruled out.")
    value: float | None = Field(None, description="A number, in the label's units.")
    low: float | None = Field(None, description="With `high`, an interval: of 90%, or of --coverage.")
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


def operation(example: Any) -> dict[str, Any]:
    """The options and the bodies of `/predict`. `example` is a JSON body, or None."""
    values = _holding("inputs", {"oneOf": [{"type": "string"}, {"type": "object"}, {"type": "array", "items": {}}]})
    return {
        "parameters": [
            {"name": name, "in": "query", "description": schema["description"], "schema": schema}
            for name, schema in Options.model_json_schema()["properties"].items()
        ],
        "requestBody": {
            "required": True,
            "content": {
                "application/json": values | ({"example": example} if example else {}),
                "multipart/form-data": _holding("files", {"type": "string", "format": "binary"}),
            },
        },
    }


ERRORS = {
    400: f"The body is neither JSON nor multipart, or has over {limits.MAX_FILES:,} files.",
    403: "The Host or Origin header names another site.",
    408: f"The body paused for {limits.SILENCE_SECONDS} seconds, or came too slowly.",
    413: "The body, or a file once it is unpacked, is past a limit.",
    422: "An input or an option cannot be used.",
    503: f"{limits.MAX_REQUESTS} requests are waiting, too many large ones are open, or the server is stopping.",
}
RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"model": Predictions},
    **{status: {"model": Error, "description": text} for status, text in ERRORS.items()},
}


def describe(about: dict[str, Any], megabytes: float) -> str:
    return (
        f"A model for {about['modality']} data, with the target type `{about['target_type']}`. A body may have "
        f"{megabytes:g} MB and {limits.MAX_FILES:,} files, and a file or a list {limits.MAX_SAMPLES:,} samples. "
        "No path or address in a request is ever opened."
    )
