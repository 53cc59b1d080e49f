"""Writes to a topic that validates Avro, with Pulsar's Python client.

Arguments: a pulsar:// URL, and a topic whose first schema has one string.
"""

import sys
import unittest

import _pulsar
import pulsar
from pulsar.schema import Schema

GUEST = {
    "type": "record",
    "name": "Guest",
    "fields": [{"name": "nick", "type": "string"}],
}


class Unchecked(Schema):
    """Claims a schema and sends any bytes."""

    def __init__(self) -> None:
        super().__init__(bytes, _pulsar.SchemaType.AVRO, GUEST, "AVRO")

    def encode(self, obj: bytes) -> bytes:
        return obj

    def decode(self, data: bytes) -> bytes:
        return data


def main(url: str, topic: str) -> None:
    check = unittest.TestCase()
    client = pulsar.Client(url)
    for batching in (True, False):
        producer = client.create_producer(
            topic,
            schema=Unchecked(),
            batching_enabled=batching,
            chunking_enabled=not batching,
            send_timeout_millis=0,
        )
        check.assertRaises(pulsar.ChecksumError, producer.send, b"\x08bad")
        if not batching:
            check.assertRaises(pulsar.ChecksumError, producer.send, bytes(11 << 20))
        producer.send(b"\x06cat")
    client.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
