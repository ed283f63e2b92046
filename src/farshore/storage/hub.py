"""Runs on the Hugging Face hub."""

import re
from pathlib import Path

from farshore.console import log
from farshore.errors import UsageError

_NAME = re.compile(r"(?P<scheme>hf:/+)?(?P<repository>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>.+))?")


def locate_run(path: Path) -> Path:
    """`path` itself, or the cached copy of the repository `OWNER/NAME[@REVISION]`.

    A name is never looked up if its first part exists here, so a mistyped `runs/a` stays on this machine.
    `hf://` before it always means the hub.
    """
    name = _NAME.fullmatch(path.as_posix())
    if not name or (not name["scheme"] and Path(path.parts[0]).exists()):
        return path
    import huggingface_hub

    log.info("Reading %s from the Hugging Face hub, or from its cache.", name["repository"])
    try:
        # The config comes first, so that nothing large is fetched from a repository that is no run.
        huggingface_hub.hf_hub_download(name["repository"], "config.yaml", revision=name["revision"])
        return Path(huggingface_hub.snapshot_download(name["repository"], revision=name["revision"]))
    except Exception as error:  # The hub's client raises its HTTP library's errors as well as its own.
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
        raise UsageError(
            f"{path} is not a run: there is no such folder, and the Hugging Face hub gave no such run ({reason}). "
            "Check the name; for a private run, log in with `hf auth login` or HF_TOKEN."
        ) from None
