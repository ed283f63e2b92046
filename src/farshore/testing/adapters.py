"""Each promise of an adapter, checked by real runs on toy data."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from farshore.machine import keeping_global_state
from farshore.predictors.stored import load_predictor, save_predictor
from farshore.runner.execute import execute
from farshore.sites.adaptation import adapt
from farshore.storage.folder import RunFolder
from farshore.testing.contract import ContractError
from farshore.testing.toy_runs import isolated, toy_settings, toy_workspace


def check_adapter(name: str, modality: str = "table", method: str = "erm", **settings: Any) -> None:
    """Raise an `AssertionError` that names the first promise which the adapter breaks.

    It must leave the given model as it is, not depend on the order of a site's samples, answer for a sample alone as
    among others, and give a model that answers the same once it is stored.

    Args:
        name: a registered adapter.
        modality: the data type of the toy run.
        method: what trains that run.
        settings: any of its settings, such as `target_type="number"`.
    """
    with keeping_global_state(), tempfile.TemporaryDirectory() as scratch, isolated():
        workspace, folder = toy_workspace(modality, settings.get("target_type")), RunFolder(Path(scratch, "run"))
        model = execute(workspace, toy_settings(method, modality, settings | {"keep": "summaries"}), folder.path)
        assert model
        site = workspace.index.of("t")

        def answers(predictor: Any, rows: Any = slice(None)) -> torch.Tensor:
            return predictor.answers(torch.stack(list(predictor.read(site.take(rows)).outputs)))

        def require(found: torch.Tensor, expected: torch.Tensor, promise: str) -> None:
            if not torch.allclose(found, expected, atol=1e-4):
                raise ContractError(f"The adapter {name} must {promise}.")

        before, adapted = answers(model), adapt(model, folder, site, name)
        after, backwards = answers(adapted), adapt(model, folder, site.take(np.arange(len(site))[::-1]), name)
        require(after, after.nan_to_num(), "give answers that are finite")
        require(answers(model), before, "leave the given model as it is")
        require(answers(backwards), after, "give the same model for a site's samples in any order")
        require(answers(adapted, slice(1)), after[:1], "give a model that answers for a sample alone as among others")
        save_predictor(adapted, folder)
        require(answers(load_predictor(folder, "cpu")), after, "give a model that answers the same once it is stored")
