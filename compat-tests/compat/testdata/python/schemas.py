"""Drives the typed producers and consumers of Pulsar's Python client.

Arguments: a scenario's name, a pulsar:// URL and an http:// URL.
"""

import sys
import unittest
from typing import Any

import pulsar
from pulsar.schema import (
    AvroSchema,
    Double,
    JsonSchema,
    Long,
    Record,
    String,
    StringSchema,
)

PATIENCE_MILLIS = 30_000


def order(**more: Any) -> Any:
    """Returns a version of one record's class."""
    return type("Order", (Record,), {"id": Long(required=True), **more})


class Scenarios(unittest.TestCase):
    def __init__(self, name: str, pulsar_url: str, http_url: str) -> None:
        super().__init__(name)
        self.topic = name
        self.clients = [pulsar.Client(url) for url in (pulsar_url, http_url)]
        for client in self.clients:
            self.addCleanup(client.close)

    def send(self, schema: Any, value: Any) -> None:
        self.clients[0].create_producer(self.topic, schema=schema).send(value)

    def read(self, schema: Any, count: int, client: int = 0) -> list[Any]:
        reader = self.clients[client].create_reader(
            self.topic, pulsar.MessageId.earliest, schema=schema
        )
        return [reader.read_next(PATIENCE_MILLIS) for _ in range(count)]

    def values(self, schema: Any, count: int, client: int = 0) -> list[Any]:
        """Unlike a reader, a consumer fetches the schema that wrote each message."""
        consumer = self.clients[client].subscribe(
            self.topic,
            f"s{client}",
            schema=schema,
            initial_position=pulsar.InitialPosition.Earliest,
        )
        try:
            return [consumer.receive(PATIENCE_MILLIS).value() for _ in range(count)]
        finally:
            consumer.close()

    def avro_evolves(self) -> None:
        first = order()
        second = order(note=String(default=None, required_default=True))
        self.send(AvroSchema(first), first(id=1))
        self.send(AvroSchema(second), second(id=2, note="new"))
        versions = [m.schema_version() for m in self.read(AvroSchema(second), 2)]
        self.assertEqual([ord(v[-1]) for v in versions], [0, 1])
        for client in range(len(self.clients)):
            got = self.values(AvroSchema(second), 2, client)
            self.assertEqual([(o.id, o.note) for o in got], [(1, None), (2, "new")])

        priced = AvroSchema(order(price=Double(required=True)))
        with self.assertRaises(pulsar.IncompatibleSchema):
            self.send(priced, None)
        with self.assertRaises(pulsar.IncompatibleSchema):
            self.values(priced, 0)

    def json_and_strings(self) -> None:
        record = order(note=String())
        self.send(JsonSchema(record), record(id=1, note="é"))
        self.assertEqual(self.values(JsonSchema(record), 1)[0].note, "é")
        with self.assertRaises(pulsar.IncompatibleSchema):
            self.send(StringSchema(), "text")

        self.topic += "-text"
        self.send(StringSchema(), "text")
        self.assertEqual(self.values(StringSchema(), 1), ["text"])
        with self.assertRaises(pulsar.IncompatibleSchema):
            self.values(JsonSchema(record), 0)

    def messages_without_a_version(self) -> None:
        """Such messages are what a build without schemas stored."""
        record = order()
        schema = AvroSchema(record)
        self.send(pulsar.schema.BytesSchema(), schema.encode(record(id=1)))
        self.assertEqual(self.values(schema, 1)[0].id, 1)
        self.send(schema, record(id=2))
        self.assertEqual([o.id for o in self.values(schema, 2)], [1, 2])


if __name__ == "__main__":
    result = unittest.TextTestRunner().run(Scenarios(*sys.argv[1:]))
    sys.exit(not result.wasSuccessful())
