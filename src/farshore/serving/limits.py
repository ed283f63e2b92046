"""The sizes and times past which a request is refused."""

from farshore.errors import UsageError

DEFAULT_MEGABYTES = 64
MAX_FILES = 1_000
MAX_SAMPLES = 100_000
"""Of one file or list, after recordings are cut into windows."""
MAX_CELLS = 20_000_000
"""Rows times columns, which a small body can make large."""
MAX_REQUESTS = 256
"""That have arrived whole and wait for their answer."""
SILENCE_SECONDS = 15
"""How long a client may take over its headers, or pause in its body."""
SLOWEST_BYTES_PER_SECOND = 100_000
"""The mean rate that a body must keep up after its first `SILENCE_SECONDS`."""
SHUTDOWN_SECONDS = 5


class TooLarge(UsageError):
    """Answered with 413."""


def check_samples(count: int) -> None:
    if count > MAX_SAMPLES:
        raise TooLarge(f"{count:,} samples are past the limit of {MAX_SAMPLES:,}. Send them in several requests.")


def check_cells(count: int) -> None:
    if count > MAX_CELLS:
        raise TooLarge(f"The rows are past the limit of {MAX_CELLS:,} cells. Send them in several requests.")


def unpacked_megabytes(body_megabytes: float) -> float:
    """The most that one file may unpack to."""
    return 4 * max(body_megabytes, DEFAULT_MEGABYTES)
