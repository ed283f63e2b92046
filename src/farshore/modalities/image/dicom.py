"""The pixels of a DICOM file, in the scanner's units, such as Hounsfield's, with bright for high values."""

from typing import Any

import numpy as np

from farshore.errors import require


def stored_values(data: Any) -> np.ndarray:
    """(frames, H, W, samples) of a pydicom data set, with palettes applied."""
    pixels = require("pydicom", "scientific").pixels
    plugins = pixels.get_decoder(data.file_meta.TransferSyntaxUID).available_plugins
    # GDCM is for JPEG Lossless and JPEG-LS. pydicom would prefer it for lossy JPEG too, which decoders round apart.
    if "pillow" in plugins and data.BitsStored <= 8:
        data.pixel_array_options(decoding_plugin="pillow")
    values = data.pixel_array
    if data.PhotometricInterpretation == "PALETTE COLOR":
        colours = pixels.apply_color_lut(values, data)
        values = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
    return values.reshape(int(data.get("NumberOfFrames") or 1), data.Rows, data.Columns, -1)


def shown_values(stored: np.ndarray, data: Any) -> np.ndarray:
    """MONOCHROME1 has bright for low values."""
    if data.PhotometricInterpretation != "MONOCHROME1":
        return stored
    return (-1 if data.PixelRepresentation else 2**data.BitsStored - 1) - stored


def _rescale(data: Any, frame: int) -> Any:
    """Enhanced files keep the rescale in functional groups, for each frame or for all."""
    own = list(data.get("PerFrameFunctionalGroupsSequence") or ())[frame : frame + 1]
    groups = [*own, *(data.get("SharedFunctionalGroupsSequence") or ())]
    return next((item for group in groups for item in group.get("PixelValueTransformationSequence") or ()), data)


def scanner_values(stored: np.ndarray, data: Any) -> np.ndarray:
    """As float32, with NaN for padding."""
    values = shown_values(stored, data).astype(np.float32)
    if data.PhotometricInterpretation.startswith("MONOCHROME"):
        apply = require("pydicom", "scientific").pixels.apply_modality_lut
        for frame, shown in enumerate(shown_values(stored, data)):
            rescale = _rescale(data, frame)
            if rescale.get("ModalityLUTSequence") or None not in map(rescale.get, ("RescaleSlope", "RescaleIntercept")):
                values[frame] = apply(shown, rescale)
    if stored.dtype != np.uint8 and isinstance(padding := data.get("PixelPaddingValue"), int):
        values[stored == padding] = np.nan
    return values
