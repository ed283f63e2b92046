"""Graphs as skl2onnx and the exporters of text models write them."""

import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from onnx import TensorProto, helper, numpy_helper
from scipy.special import softmax
from tokenizers import Tokenizer, models, pre_tokenizers

import farshore

ML = "ai.onnx.ml"
X = np.random.default_rng(0).normal(size=(40, 2)).astype(np.float32).round(2)


def tensor(name, kind=TensorProto.FLOAT, shape=(None, 1)):
    return helper.make_tensor_value_info(name, kind, shape)


@pytest.fixture
def wrap(tmp_path):
    def wrapped(nodes, inputs, outputs, data, weights=(), **settings):
        versions = [helper.make_opsetid("", 18), helper.make_opsetid(ML, 2)]
        graph = helper.make_graph(nodes, "graph", inputs, outputs, weights)
        onnx.save(helper.make_model(graph, opset_imports=versions, ir_version=9), file := tmp_path / "model.onnx")
        return farshore.load(farshore.wrap(file, data, out=tmp_path / "run", report=False, **settings).path)

    return wrapped


@pytest.mark.parametrize(("columns", "classes"), [(["x one", "y-2"], ["well", "sick"]), (["x"], [10, 2])])
def test_an_input_for_each_column_and_a_map_of_probabilities(wrap, columns, classes):
    names, x = [name.replace(" ", "_").replace("-", "_") for name in columns], X[:, : len(columns)]
    texts, weights = isinstance(classes[0], str), np.array([[1.0, -2.0], [-1.0, 0.5]])[:, : len(columns)]
    kind = TensorProto.STRING if texts else TensorProto.INT64
    linear = {"coefficients": weights.ravel().tolist(), "intercepts": [0.0, 0.0], "post_transform": "SOFTMAX"}
    linear["classlabels_strings" if texts else "classlabels_ints"] = classes
    zipped = {"classlabels_strings" if texts else "classlabels_int64s": classes}
    nodes = [
        helper.make_node("Concat", names, ["rows"], axis=1),
        helper.make_node("LinearClassifier", ["rows"], ["output_label", "scores"], domain=ML, **linear),
        helper.make_node("ZipMap", ["scores"], ["output_probability"], domain=ML, **zipped),
    ]
    one_map = helper.make_map_type_proto(kind, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    maps = helper.make_value_info("output_probability", helper.make_sequence_type_proto(one_map))
    expected = softmax(x @ weights.T, 1)
    table = pd.DataFrame(x, columns=columns).assign(other=X[::-1, 0], label=np.array(classes)[expected.argmax(1)])
    table = table[table.columns[::-1]]
    run = wrap(nodes, list(map(tensor, names)), [tensor("output_label", kind, [None]), maps], table)
    assert run.classes == list(map(str, classes))
    np.testing.assert_allclose(run.predict(table).probabilities, expected, atol=1e-5)


def test_a_string_input_gets_codes_as_they_are_written(wrap, tmp_path):
    rules = {"keys_strings": ["1", "2"], "values_strings": ["ant", "bee"], "default_string": "ant"}
    node = helper.make_node("LabelEncoder", ["ward"], ["label"], domain=ML, **rules)
    rows = (f"1,{age},ant\n2,{age},bee\n" for age in range(10))
    (file := tmp_path / "data.csv").write_text("ward,age,label\n" + "".join(rows))
    ends = ([tensor(name, TensorProto.STRING)] for name in ("ward", "label"))
    assert wrap([node], *ends, file).predict(file).labels == ["ant", "bee"] * 10


def test_an_svm_without_probabilities_keeps_its_labels(wrap, tmp_path):
    """Its scores for two classes rank them the other way round."""
    machine = {
        "kernel_type": "RBF",
        "kernel_params": [0.5, 0.0, 3.0],
        "support_vectors": [1.0, 0.0, -1.0, 0.0],
        "vectors_per_class": [1, 1],
    }
    machine |= {"post_transform": "NONE"}
    machine |= {"coefficients": [1.0, -1.0], "rho": [0.0], "classlabels_strings": ["ant", "bee"]}
    node = helper.make_node("SVMClassifier", ["x"], ["label", "probabilities"], domain=ML, **machine)
    outputs = [tensor("label", TensorProto.STRING, [None]), tensor("probabilities", shape=(None, 2))]
    table = pd.DataFrame(X, columns=["a", "b"]).assign(label=np.where(X[:, 0] > 0, "ant", "bee"))
    run = wrap([node], [tensor("x", shape=(None, 2))], outputs, table)
    (labels,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["label"], {"x": X})
    assert run.predict(table).labels == labels.tolist()


def test_a_regressor_gives_numbers_whatever_the_labels_look_like(wrap):
    node = helper.make_node(
        "LinearRegressor", ["x"], ["variable"], domain=ML, coefficients=[1.0, 2.0], intercepts=[0.5]
    )
    table = pd.DataFrame(X, columns=["a", "b"]).assign(label=np.arange(len(X)) % 3)
    run = wrap([node], [tensor("x", shape=(None, 2))], [tensor("variable")], table)
    np.testing.assert_allclose(run.predict(table).values, X @ [1, 2] + 0.5, atol=1e-5)


@pytest.mark.parametrize("inputs", [["attention_mask", "input_ids"], ["input_ids"]])
def test_token_ids_in_any_order_and_without_padding_where_no_mask_hides_it(wrap, tmp_path, inputs):
    tokenizer = Tokenizer(models.WordLevel({"other": 0, "good": 1, "bad": 2}, "other"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "config.json").write_text(json.dumps({"id2label": {"0": "good", "1": "bad"}}))
    labels, vectors = ["good", "bad"] * 10, np.array([[0.1, 0], [1, 0], [0, 1]], np.float32)
    texts = [word + " and so on" * (place % 5) for place, word in enumerate(labels)]
    nodes = [helper.make_node("Gather", ["vectors", "input_ids"], ["words"])]
    if len(inputs) == 1:
        nodes.append(helper.make_node("Einsum", ["words"], ["logits"], equation="ntk->nk"))
    else:
        nodes.append(helper.make_node("Cast", ["attention_mask"], ["mask"], to=TensorProto.FLOAT))
        nodes.append(helper.make_node("Einsum", ["words", "mask"], ["logits"], equation="ntk,nt->nk"))
    ends = [tensor(name, TensorProto.INT64, (None, None)) for name in inputs], [tensor("logits", shape=(None, 2))]
    data, weights = pd.DataFrame({"text": texts, "label": labels}), [numpy_helper.from_array(vectors, "vectors")]
    expected = softmax([vectors[tokenizer.encode(text).ids].sum(0) for text in texts], 1)
    found = wrap(nodes, *ends, data, weights, backbone="counts").predict(texts)
    np.testing.assert_allclose(found.probabilities, expected, atol=1e-5)
