"""The saved form of models and results: a format number, then named plain values.

A pickle names only `restore`, so that every later release can open it.
"""

import importlib
import os
import pickle
import shutil
import uuid
from pathlib import Path
from typing import Any

from compreg._fit.record import Fit
from compreg.storage import fits, format1, recipes
from compreg.storage.plain import State, decode, encode

__all__ = ["FORMAT", "restore"]

FORMAT = 2


def restore(state: State) -> Any:
    """Rebuild a model, or its results, from the saved form. Unpickling calls this.

    Parameters
    ----------
    state : dict
        What was saved.

    Returns
    -------
    model or results
    """
    if state["format"] > FORMAT:
        raise ValueError(
            f"This was saved in format {state['format']}, and this compreg reads up to "
            f"format {FORMAT}. Upgrade compreg."
        )
    state = format1.migrate(state) if state["format"] == 1 else decode(state)
    model_class, saved = state["model"], state["fit"]
    if isinstance(model_class, str):
        model_class = getattr(importlib.import_module("compreg"), model_class)
    model = model_class.__new__(model_class)
    vars(model).update(state["attributes"])
    spec, options = recipes.read_specification(state), state["options"]
    sample = state["rows"] and recipes.read_sample(state["rows"])
    family = model._make_family(spec, options)
    model._attach(
        fits.regression(model_class.__name__, spec, sample, options, family, saved)
    )
    if not saved:
        return model
    results = model.results_class(model, fits.read(model._regression, saved))
    if saved["own_llnull"] is not None:
        results.set_null_options(saved["own_llnull"])
    return results


def reduced(
    model: Any, fit: Fit | None = None, llnull: float | None = None
) -> tuple[Any, ...]:
    """What `__reduce__` returns for a model, or with `fit` for its results."""
    regression, model_class = model._regression, type(model)
    is_ours = model_class.__module__.startswith("compreg.")
    state = {
        "format": FORMAT,
        "model": regression.name if is_ours else model_class,
        "attributes": model._users_attributes(),
        "options": regression.options,
        **recipes.specification_state(regression.spec, regression.sample),
        "rows": regression.sample and recipes.sample_state(regression.sample),
        "fit": fit and fits.state(fit) | {"own_llnull": llnull},
    }
    return restore, (encode(state),)


def write(saved: Any, file: Any) -> None:
    """Pickle to a path, whose old contents stay until the new ones are all there."""
    if hasattr(file, "write"):
        file.write(pickle.dumps(saved))
        return
    path = Path(os.path.realpath(file))
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with open(draft, "xb") as stream:
            if path.exists():
                shutil.copymode(path, draft)
            pickle.dump(saved, stream)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(file)) from None
    finally:
        if os.path.exists(draft):
            draft.unlink()
