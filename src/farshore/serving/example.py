"""The columns of a served table."""

from typing import Any

from farshore.predictors import Predictor


def table_columns(model: Predictor) -> dict[str, Any]:
    return {each.name: each for _, member in model.members for each in getattr(member.modality, "columns", ())}
