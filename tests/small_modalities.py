"""Builds indexes and fitted data types without any file layout."""

import pandas as pd
import torch

from farshore.data.index import Index
from farshore.settings import Settings


def index_of(labels=None, **columns):
    inputs = pd.DataFrame(columns)
    names = [f"row{number}" for number in range(len(inputs))]
    labels = labels or ["ab"[number % 2] for number in range(len(inputs))]
    return Index("", pd.DataFrame({"name": names, "label": labels}), inputs)


def fitted(kind, train, backbone="mlp", module=None, **options):
    torch.manual_seed(0)
    modality = kind(Settings(backbone=backbone, options={kind.name: options}), module)
    return modality, modality.fit(train).eval()


def model_inputs(modality, index):
    return modality.inputs(modality.decode(index))


def restored(modality, backbone, folder, module=None):
    modality.save(folder)
    fresh = type(modality)(modality.settings, module)
    twin = fresh.restore(folder).eval()
    twin.load_state_dict(backbone.state_dict())
    return fresh, twin


def assert_restores(modality, backbone, index, folder):
    fresh, twin = restored(modality, backbone, folder)
    assert torch.equal(twin(model_inputs(fresh, index)), backbone(model_inputs(modality, index)))
    assert fresh.fingerprint() == modality.fingerprint()
    assert {path.suffix for path in folder.iterdir()} == {".json"}


def assert_exports(backbone, example, other):
    """Exported on `example`, the model must take `other`, whose sizes differ."""
    import onnxruntime

    free = {axis: torch.export.Dim.DYNAMIC for axis in range(other.ndim) if other.shape[axis] != example.shape[axis]}
    program = torch.onnx.export(backbone, (example,), dynamic_shapes=(free,), verbose=False)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    (found,) = session.run(None, {session.get_inputs()[0].name: other.numpy()})
    torch.testing.assert_close(torch.from_numpy(found), backbone(other), atol=1e-4, rtol=1e-3)
