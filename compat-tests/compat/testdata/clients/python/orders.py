"""Serves the orders of driver_test.go, each by the driver's method of that name."""

import sys
import traceback
from typing import NamedTuple

POLL_SECONDS = 0.2
RETENTION = "retention.ms"
ABSENT = "-"


class Record(NamedTuple):
    partition: int
    offset: int
    timestamp: int
    key: bytes
    value: bytes
    header: bytes

    @classmethod
    def parse(cls, word: str) -> "Record":
        partition, offset, timestamp, key, value, header = word.encode().split(b",")
        return cls(int(partition), int(offset), int(timestamp), key, value, header)

    def __str__(self) -> str:
        return ",".join(f.decode() if isinstance(f, bytes) else str(f) for f in self)


def serve(driver: object) -> None:
    for line in sys.stdin:
        order, *args = line.split()
        try:
            print("ok", *getattr(driver, order)(*args) or (), flush=True)
        except Exception as error:  # noqa: BLE001 - the scenario judges every failure
            traceback.print_exc()
            print("error", *repr(error).split(), flush=True)
