"""The real server, whose loads are hindered by marker files beside the model's file."""

import collections
import time

from leafpool_server.cli import app
from leafpool_server.models import loading

DEVICES = 2  # A load is held once the last of them has its copy.
open_model, copies = loading._network_model, collections.Counter()


def hindered(game, path, hardware):
    if path.with_suffix(".device_full").exists():
        raise MemoryError("the device is full")
    model = open_model(game, path, hardware)
    copies[path] += 1
    if copies[path] == DEVICES and (hold := path.with_suffix(".hold")).exists():
        path.with_suffix(".held").touch()
        while hold.exists():
            time.sleep(0.005)
    return model


loading._network_model = hindered
app()
