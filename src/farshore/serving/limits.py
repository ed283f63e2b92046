"""The sizes past which a request is refused."""

from farshore.errors import UsageError

DEFAULT_MEGABYTES = 64
MAX_FILES = 1_000
MAX_SAMPLES = 100_000
"""Of one file or list, after recordings are cut into windows."""
MAX_CELLS = 20_000_000
"""Rows times the keys of all rows, which a small body can make large."""
MAX_REQUESTS = 256
"""That are being received or wait for their answer."""


class TooLarge(UsageError):
    """Answered with 413."""


def check_samples(count: int) -> None:
    if count > MAX_SAMPLES:
        raise TooLarge(f"{count:,} samples are past the limit of {MAX_SAMPLES:,}. Send them in several requests.")
