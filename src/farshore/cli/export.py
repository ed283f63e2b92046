from pathlib import Path
from typing import Annotated, Any

import typer

from farshore.cli.opening import open_run
from farshore.cli.options import PLUGIN, ROWS, Json, RunPath, with_flags
from farshore.cli.output import percent, print_json, working


@with_flags(ROWS, PLUGIN)
def export(
    run: RunPath,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="An example script is written beside it.")],
    int8: Annotated[bool, typer.Option("--int8", help="Use 8-bit weights, and report agreement and speed.")] = False,
    samples: Annotated[
        list[Path] | None,
        typer.Option(metavar="INPUT", help="Files, folders or tables to check on; by default the validation data."),
    ] = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """Write the model, with its preprocessing, as one ONNX file, after checking it against PyTorch.

    \b
    farshore export runs/photo --out model.onnx
    """
    with working():
        loaded, given = open_run(run, flags | {"device": "cpu"})
        result = loaded.export(out, int8=int8, samples=samples or None, **given)
    if json:
        print_json(result)
        return
    check, small = result["check"], result["int8"]
    print(f"Wrote {out} ({result['bytes'] / 1e6:.1f} MB), {', '.join([result['example'], *result['beside']])}")
    for each in result["inputs"]:
        print(f"Input {each['name']}, {each['type']}, ({', '.join(map(str, each['shape']))}): {each['meaning']}")
    for each in result["outputs"]:
        print(f"Output {each['name']}, {each['type']}, ({', '.join(map(str, each['shape']))})")
    print(
        f"{'Before int8, answers' if small else 'Answers'} are within {check['max_difference']:.1e} of "
        f"PyTorch's on {check['inputs']}, in batches of {', '.join(map(str, check['batch_sizes']))}."
    )
    if raw := check["raw_samples"]:
        print(f"The script read {raw:,} samples from raw files as `predict` does.")
    if small:
        print(
            f"int8 agrees with the full model ({small['full_bytes'] / 1e6:.1f} MB) in {percent(small['agreement'])}% "
            f"of its answers on {small['samples']:,} samples ({small['inputs']}), and ran {small['speedup']:.2f} times "
            f"as fast here, in batches of {small['batch_size']}."
        )
