"""Labels as labelling tools export them: Label Studio, doccano, Prodigy, spaCy and those that write alike."""

from typing import Any

from farshore.data.columns import cell_text, is_list

_HOLDING_NAMES = ("choices", "labels", "tags", "taxonomy", "label", "name", "class", "value", "result")
_PRODIGY = {"_task_hash", "_input_hash", "text", "image", "audio"}
_REGIONS = {"start", "end", "x", "y", "points", "bbox"}


def label_names(value: Any) -> list[str] | None:
    """The names in a list or an object, at any depth. None if it holds something else, such as spans or boxes."""
    if isinstance(value, dict):
        if not _REGIONS.isdisjoint(value) and not _are_flags(value):
            return None
        if _are_flags(value) and (len(value) > 1 or value.keys().isdisjoint(_HOLDING_NAMES)):
            return [str(name) for name, flag in value.items() if flag]
        key = next((key for key in _HOLDING_NAMES if key in value), None)
        if key == "taxonomy":  # Each choice is a path from the root.
            return ["/".join(label_names(path) or ()) for path in value[key]]
        return None if key is None else label_names(value[key])
    if not is_list(value):
        return [name] if (name := cell_text(value).strip()) else []
    found = [None if is_list(each) else label_names(each) for each in value]
    return None if None in found else [name for names in found for name in names or ()]


def _are_flags(value: dict) -> bool:
    return all(isinstance(flag, int | float) and flag in (0, 1) for flag in value.values())


def is_choice(cell: Any) -> bool:
    return isinstance(cell, dict) and len(cell) == 1 and not cell.keys().isdisjoint(("choices", "taxonomy"))


def plain_row(row: dict[str, Any]) -> dict[str, Any]:
    """A task of Label Studio or Prodigy as its inputs and a `label`. Any other row stays as it is."""
    if isinstance(row.get("data"), dict) and isinstance(row.get("annotations"), list):
        done = [each for each in row["annotations"] if isinstance(each, dict) and not each.get("was_cancelled")]
        results = done[-1].get("result", ()) if done else ()
        values = [each.get("value", {}) for each in results]
        if chosen := [name for value in values if is_choice(value) for name in label_names(value) or ()]:
            return row["data"] | {"label": chosen}
        return row["data"] | {
            "label": next((each[key] for each in values for key in ("number", "rating") if key in each), None)
        }
    if row.get("answer") in ("accept", "reject", "ignore") and not _PRODIGY.isdisjoint(row):
        inputs = {
            key: cell for key, cell in row.items() if key not in ("accept", "options", "config") and key[:1] != "_"
        }
        if "accept" in row:
            return inputs | {"label": row["accept"] if row["answer"] == "accept" else None}
        if "label" in row:  # The answer says whether the sample has this label.
            return inputs | {"label": {"accept": row["label"], "reject": f"not {row['label']}"}.get(row["answer"])}
    return row
