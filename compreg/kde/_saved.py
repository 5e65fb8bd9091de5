"""A density's saved form: a format number, and named plain values."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

_FORMAT = 2


def packed(state: dict[str, Any]) -> dict[str, Any]:
    """The state as it is saved, with no class of pandas'."""
    saved = {"format": _FORMAT, **state}
    if (index := state.get("index")) is not None:
        saved["index"] = [
            _packed_labels(index.get_level_values(k)) for k in range(index.nlevels)
        ]
    return saved


def unpacked(saved: dict[str, Any]) -> dict[str, Any]:
    """The state, from this format or an older one."""
    state = dict(saved)
    if (found := state.pop("format")) > _FORMAT:
        raise ValueError(
            f"This density was saved in format {found}, and this version of compreg "
            f"reads up to format {_FORMAT}. Upgrade compreg."
        )
    if found == 1:
        # It kept no index, and its regions held the estimate's own mass.
        state |= {"index": None, "regions": "estimate"}
    if state.get("index") is not None:
        levels = [_unpacked_labels(**level) for level in state["index"]]
        state["index"] = pd.MultiIndex.from_arrays(levels) if levels[1:] else levels[0]
    return state


def _packed_labels(labels: pd.Index) -> dict[str, Any]:
    """Dates keep their zone and periods their length; other objects become text."""
    if isinstance(labels, pd.CategoricalIndex):
        labels = pd.Index(labels.tolist(), name=labels.name)
    zone = getattr(labels, "tz", None)
    period = labels.freqstr if isinstance(labels, pd.PeriodIndex) else None
    values = np.array(labels.tz_convert(None) if zone else labels)
    if values.dtype == object:
        is_pandas = [type(value).__module__.startswith("pandas") for value in values]
        values[is_pandas] = [str(value) for value in values[is_pandas]]
    zone = zone and str(zone)
    return {"values": values, "name": labels.name, "zone": zone, "period": period}


def _unpacked_labels(values: Any, name: Any, zone: Any, period: Any) -> pd.Index:
    if period:
        return pd.PeriodIndex(values, freq=period, name=name)
    labels = pd.Index(values, name=name)
    if zone:
        # A zone with no name that pandas knows still has the right instants in UTC.
        labels = labels.tz_localize("UTC")
        with suppress(KeyError, ValueError):
            return labels.tz_convert(zone)
    return labels
