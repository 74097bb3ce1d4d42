"""The real server, whose loads are hindered by marker files beside the model's file."""

import time

from leafpool_server.cli import app
from leafpool_server.models import loading

open_model = loading._network_model


def hindered(game, path, hardware):
    if path.with_suffix(".device_full").exists():
        raise MemoryError("the device is full")
    model = open_model(game, path, hardware)
    if (hold := path.with_suffix(".hold")).exists():
        path.with_suffix(".held").touch()
        while hold.exists():
            time.sleep(0.005)
    return model


loading._network_model = hindered
app()
