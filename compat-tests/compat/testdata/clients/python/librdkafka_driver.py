"""Drives librdkafka through confluent-kafka, of any version from 1.7 on."""

import sys
from functools import cached_property
from typing import Any

import confluent_kafka
from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.admin import AdminClient, ConfigResource, NewPartitions, NewTopic
from orders import ABSENT, POLL_SECONDS, RETENTION, Record, serve

TIMEOUT_SECONDS = 30


def result(futures: dict[Any, Any]) -> Any:
    (future,) = futures.values()
    return future.result()


class Driver:
    def __init__(self, seeds: str) -> None:
        self.config: dict[str, Any] = {"bootstrap.servers": seeds}
        self.producer: Any = None
        self.consumer: Any = None
        self.shares = False
        self.polled: list[Any] = []

    @cached_property
    def admin(self) -> AdminClient:
        return AdminClient(self.config)

    def version(self) -> list[str]:
        library, binding = confluent_kafka.libversion()[0], confluent_kafka.__version__
        return [f"{library}, through confluent-kafka {binding}"]

    def create_topic(self, topic: str, partitions: str, retention: str) -> None:
        new = NewTopic(topic, int(partitions), 3, config={RETENTION: retention})
        result(self.admin.create_topics([new]))

    def add_partitions(self, topic: str, total: str) -> None:
        result(self.admin.create_partitions([NewPartitions(topic, int(total))]))

    def set_retention(self, topic: str, retention: str) -> None:
        resource = ConfigResource("topic", topic, {RETENTION: retention})
        result(self.admin.alter_configs([resource]))

    def describe_topic(self, topic: str) -> list[object]:
        described = self.admin.list_topics(topic, TIMEOUT_SECONDS).topics[topic]
        configs = result(self.admin.describe_configs([ConfigResource("topic", topic)]))
        return [len(described.partitions), configs[RETENTION].value]

    def list_topics(self) -> list[str]:
        return list(self.admin.list_topics(timeout=TIMEOUT_SECONDS).topics)

    def delete_topic(self, topic: str) -> None:
        result(self.admin.delete_topics([topic]))

    def list_groups(self) -> list[object]:
        if hasattr(self.admin, "list_consumer_groups"):
            return [
                g.group_id for g in self.admin.list_consumer_groups().result().valid
            ]
        return [g.id for g in self.admin.list_groups(timeout=TIMEOUT_SECONDS)]

    def count_members(self, group: str) -> list[int]:
        if hasattr(self.admin, "describe_consumer_groups"):
            return [len(result(self.admin.describe_consumer_groups([group])).members)]
        return [len(g.members) for g in self.admin.list_groups(group, TIMEOUT_SECONDS)]

    def delete_group(self, group: str) -> None:
        result(self.admin.delete_consumer_groups([group]))

    def open(
        self, codec: str, txn_id: str, group: str, topic: str, protocol: str
    ) -> None:
        if codec != ABSENT:
            self.open_producer(codec, txn_id)
        if group != ABSENT:
            self.open_consumer(group, protocol)
            self.consumer.subscribe([topic])

    def open_producer(self, codec: str, txn_id: str) -> None:
        config = self.config | {"compression.type": codec, "enable.idempotence": True}
        if txn_id == ABSENT:
            self.producer = Producer(config)
        else:
            self.producer = Producer(config | {"transactional.id": txn_id})
            self.producer.init_transactions(TIMEOUT_SECONDS)

    def open_consumer(self, group: str, protocol: str) -> None:
        config = self.config | {"group.id": group}
        self.shares = protocol == "share"
        if self.shares:
            config["share.acknowledgement.mode"] = "explicit"
            self.consumer = confluent_kafka.ShareConsumer(config)
            return
        config |= {
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
            "check.crcs": True,
        }
        if protocol == "classic":
            config["heartbeat.interval.ms"] = 500
        else:
            config["group.protocol"] = protocol
        self.consumer = Consumer(config)

    def close(self) -> None:
        if self.consumer is not None:
            self.consumer.close()
        self.producer = self.consumer = None

    def send(self, topic: str, *words: str) -> list[int]:
        receipts = {}
        records = [Record.parse(word) for word in words]
        for r in records:
            self.producer.produce(
                topic,
                r.value,
                r.key,
                partition=r.partition,
                timestamp=r.timestamp,
                headers={"h": r.header},
                on_delivery=lambda error, m: receipts.update({m.key(): error or m}),
            )
        self.producer.flush()
        for receipt in receipts.values():
            if isinstance(receipt, confluent_kafka.KafkaError):
                raise KafkaException(receipt)
        return [receipts[r.key].offset() for r in records]

    def poll(self) -> list[Record]:
        if self.shares:
            self.polled = list(self.consumer.poll(POLL_SECONDS))
        else:
            self.polled = self.consumer.consume(1000, POLL_SECONDS)
        records = []
        for m in self.polled:
            if m.error():
                raise KafkaException(m.error())
            place = m.partition(), m.offset(), m.timestamp()[1]
            records.append(Record(*place, m.key(), m.value(), dict(m.headers())["h"]))
        return records

    def save(self) -> None:
        self.consumer.commit(asynchronous=False)

    def settle(self, *verdicts: str) -> None:
        for message, verdict in zip(self.polled, verdicts, strict=True):
            self.consumer.acknowledge(
                message, confluent_kafka.AcknowledgeType[verdict.upper()]
            )
        for failure in self.consumer.commit_sync().values():
            if failure:
                raise KafkaException(failure)

    def begin(self) -> None:
        self.producer.begin_transaction()

    def send_offsets(self) -> None:
        positions = self.consumer.position(self.consumer.assignment())
        member = self.consumer.consumer_group_metadata()
        self.producer.send_offsets_to_transaction(positions, member, TIMEOUT_SECONDS)

    def commit(self) -> None:
        self.producer.commit_transaction(TIMEOUT_SECONDS)

    def abort(self) -> None:
        self.producer.abort_transaction(TIMEOUT_SECONDS)


if __name__ == "__main__":
    serve(Driver(sys.argv[1]))
