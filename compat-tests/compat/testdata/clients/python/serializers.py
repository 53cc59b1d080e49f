"""Confluent's serializers, producing or consuming as serializers_test.go orders.

Each format has an order that refers to another schema, in two versions.
"""

import json
import sys
from collections.abc import Callable
from typing import Any

from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.json_schema import (
    JSONDeserializer,
    JSONSerializer,
)
from confluent_kafka.schema_registry.protobuf import (
    ProtobufDeserializer,
    ProtobufSerializer,
)
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    message_factory,
    text_format,
    timestamp_pb2,
)

Order = dict[str, Any]
Write = Callable[[Order, SerializationContext], Any]
Read = Callable[[Any, SerializationContext], Any]

ORDERS: list[Order] = [
    {"id": 1, "price": {"cents": 250}},
    {"id": 2, "price": {"cents": 990}, "note": "größer"},
]
# A version is the type of the id, and whether there is a note.
Version = tuple[str, bool]
VERSIONS: list[Version] = [("int", False), ("int", True)]
INCOMPATIBLE: Version = ("string", True)

action, seeds, url, user, password = sys.argv[1:]


def registry() -> SchemaRegistryClient:
    """A client that has nothing cached."""
    login = {"basic.auth.user.info": f"{user}:{password}"} if user else {}
    return SchemaRegistryClient({"url": url, **login})


def kafka() -> dict[str, Any]:
    login = {
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "SCRAM-SHA-256",
        "sasl.username": user,
        "sasl.password": password,
    }
    return {"bootstrap.servers": seeds, **(login if user else {})}


def referring(kind: str, order: object, name: str, money: object) -> Schema:
    subject = f"money-{kind}"
    shared = registry().register_schema_full_response(
        subject, Schema(json.dumps(money), kind)
    )
    reference = SchemaReference(name, subject, shared.version)
    return Schema(json.dumps(order), kind, [reference])


def avro_writer(version: Version, conf: dict[str, Any]) -> Write:
    fields: list[object] = [
        {"name": "id", "type": version[0]},
        {"name": "price", "type": "shop.Money"},
    ]
    if version[1]:
        fields.append({"name": "note", "type": "string", "default": ""})
    cents = {"name": "cents", "type": "int"}
    money = {"type": "record", "name": "shop.Money", "fields": [cents]}
    order = {"type": "record", "name": "shop.Order", "fields": fields}
    schema = referring("AVRO", order, "shop.Money", money)
    write: Write = AvroSerializer(registry(), schema, conf=conf)
    return write


def json_writer(version: Version, conf: dict[str, Any]) -> Write:
    properties = {
        "id": {"type": {"int": "integer", "string": "string"}[version[0]]},
        "price": {"$ref": "money.json"},
    }
    if version[1]:
        properties["note"] = {"type": "string"}
    closed = {"type": "object", "additionalProperties": False}
    money = {**closed, "properties": {"cents": {"type": "integer"}}}
    order = {**closed, "title": "Order", "properties": properties}
    schema = referring("JSON", order, "money.json", money)
    write: Write = JSONSerializer(schema, registry(), conf=conf)
    return write


def order_class(version: Version) -> Any:
    """What protoc would generate. Order is not the first message of its file."""

    def field(name: str, number: int, kind: str) -> str:
        kind = f'MESSAGE type_name: "{kind}"' if "." in kind else kind
        return (
            f'field {{ name: "{name}" number: {number} '
            f"label: LABEL_OPTIONAL type: TYPE_{kind} }}"
        )

    fields = [
        field("id", 1, {"int": "INT32", "string": "STRING"}[version[0]]),
        field("price", 2, ".shop.Money"),
        field("at", 3, ".google.protobuf.Timestamp"),
        field("note", 4, "STRING") if version[1] else "",
    ]
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    for text in (
        f"""name: "shop/money.proto"
        message_type {{ name: "Money" {field("cents", 1, "INT32")} }}""",
        f"""name: "shop/order.proto"
        dependency: ["shop/money.proto", "google/protobuf/timestamp.proto"]
        message_type {{ name: "Unused" }}
        message_type {{ name: "Order" {" ".join(fields)} }}""",
    ):
        file = descriptor_pb2.FileDescriptorProto(package="shop", syntax="proto3")
        pool.AddSerializedFile(text_format.Merge(text, file).SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Order"))


def protobuf_writer(version: Version, conf: dict[str, Any]) -> Write:
    message = order_class(version)
    serialize = ProtobufSerializer(message, registry(), conf)
    return lambda order, context: serialize(message(**order), context)


def protobuf_reader() -> Read:
    deserialize = ProtobufDeserializer(order_class(VERSIONS[-1]), {}, registry())

    def read(data: Any, context: SerializationContext) -> Order:
        m: Any = deserialize(data, context)
        note = {"note": m.note} if m.note else {}
        return {"id": m.id, "price": {"cents": m.price.cents}, **note}

    return read


WRITERS = {"avro": avro_writer, "json": json_writer, "protobuf": protobuf_writer}
# Each order is written by registering its schema, by looking it up, and with the latest.
WAYS: list[tuple[int, dict[str, Any]]] = [
    (0, {}),
    (1, {}),
    (0, {"auto.register.schemas": False}),
    (1, {"auto.register.schemas": False, "use.latest.version": True}),
]


def produce() -> None:
    def delivered(error: Any, _: Any) -> None:
        if error is not None:
            raise KafkaException(error)

    producer = Producer(kafka())
    for topic, writer in WRITERS.items():
        context = SerializationContext(topic, MessageField.VALUE)
        for i, conf in WAYS:
            value = writer(VERSIONS[i], conf)(ORDERS[i], context)
            producer.produce(topic, value, on_delivery=delivered)
        try:
            writer(INCOMPATIBLE, {})({**ORDERS[1], "id": "x"}, context)
        except SchemaRegistryError as e:
            print(topic, "refused", e.http_status_code, e.error_message)
    while producer.flush(0.1):
        pass


def consume() -> None:
    readers: dict[str, Read] = {
        "avro": AvroDeserializer(registry()),
        "json": JSONDeserializer(None, schema_registry_client=registry()),
        "protobuf": protobuf_reader(),
    }
    consumer = Consumer({**kafka(), "group.id": "g", "auto.offset.reset": "earliest"})
    consumer.subscribe(list(readers))
    left = len(readers) * len(WAYS)
    while left:
        message: Any = consumer.poll(0.1)
        if message is None:
            continue
        if message.error():
            raise KafkaException(message.error())
        topic, left = message.topic(), left - 1
        context = SerializationContext(topic, MessageField.VALUE)
        order = readers[topic](message.value(), context)
        if order != ORDERS[WAYS[message.offset()][0]]:
            raise ValueError(f"offset {message.offset()} of {topic} is {order}")
        print(topic, "read", message.offset())
    consumer.close()


{"produce": produce, "consume": consume}[action]()
