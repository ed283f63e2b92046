import os
import random
import warnings

import numpy as np
import pytest
import torch

from farshore.machine import keeping_global_state, reseed


def draws():
    return random.random(), np.random.rand(), torch.rand(1).item()


def test_global_state_comes_back_also_after_an_error():
    @keeping_global_state()
    def meddle():
        reseed(torch.device("cpu"), "another")
        torch.set_num_threads(torch.get_num_threads() + 1)
        warnings.simplefilter("ignore", BytesWarning)
        os.environ["FARSHORE_MEDDLED"] = "1"
        raise KeyError

    reseed(torch.device("cpu"), "host")
    expected, before = draws(), (torch.get_num_threads(), list(warnings.filters), dict(os.environ))
    reseed(torch.device("cpu"), "host")
    for _ in range(2):
        with pytest.raises(KeyError):
            meddle()
    assert draws() == expected and (torch.get_num_threads(), warnings.filters, dict(os.environ)) == before
