"""A save and a load between two executions, which must change nothing."""

import importlib.util
import tempfile
from collections.abc import Container

import numpy as np

import localmath as lm


def save_and_load(prepared: lm.Prepared, hidden: Container[lm.Field]) -> None:
    """What the law writes is cleared in between. Tables stay out, since a load would advance their generations."""
    if not importlib.util.find_spec("h5py"):
        return
    law, comm = prepared.law, prepared.comm
    names = {write["name"] for stage in lm.inspect(law)["stages"] for write in stage["writes"]}
    written = [each for name, each in law.descriptors.items() if name in names and each not in hidden]
    with tempfile.TemporaryDirectory() as own:
        prepared.save(folder := comm.bcast(own) if comm else own)
        for store in written:
            if isinstance(store, lm.Field):
                prepared.set(store, np.zeros_like(prepared.numpy(store, local=True)), local=True)
            else:
                prepared.set(store, prepared.numpy(store).records[:0])
        prepared.load(folder, written)
