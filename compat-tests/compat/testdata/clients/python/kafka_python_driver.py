"""Drives kafka-python."""

import sys
from functools import cached_property
from typing import Any

import kafka
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetAndMetadata
from kafka.admin import ConfigResource
from orders import ABSENT, POLL_SECONDS, RETENTION, Record, serve


def expect_ok(outcome: str) -> None:
    if outcome != "OK":
        raise RuntimeError(outcome)


class Driver:
    def __init__(self, seeds: str) -> None:
        self.seeds = seeds.split(",")
        self.producer: Any = None
        self.consumer: Any = None

    @cached_property
    def admin(self) -> Any:
        return KafkaAdminClient(bootstrap_servers=self.seeds)

    def version(self) -> list[str]:
        return [kafka.__version__]

    def create_topic(self, topic: str, partitions: str, retention: str) -> None:
        options = {
            "num_partitions": int(partitions),
            "replication_factor": 3,
            "configs": {RETENTION: retention},
        }
        self.admin.create_topics({topic: options})

    def add_partitions(self, topic: str, total: str) -> None:
        self.admin.create_partitions({topic: int(total)})

    def set_retention(self, topic: str, retention: str) -> None:
        resource = ConfigResource("topic", topic, {RETENTION: retention})
        expect_ok(self.admin.alter_configs([resource])["topic"][topic])

    def describe_topic(self, topic: str) -> list[object]:
        (described,) = self.admin.describe_topics([topic])
        configs = self.admin.describe_configs([ConfigResource("topic", topic)])
        return [
            len(described["partitions"]),
            configs["topic"][topic][RETENTION]["value"],
        ]

    def list_topics(self) -> list[str]:
        return list(self.admin.list_topics())

    def delete_topic(self, topic: str) -> None:
        self.admin.delete_topics([topic])

    def list_groups(self) -> list[str]:
        return [group["group_id"] for group in self.admin.list_groups()]

    def count_members(self, group: str) -> list[int]:
        return [len(self.admin.describe_groups([group])[group]["members"])]

    def delete_group(self, group: str) -> None:
        expect_ok(self.admin.delete_groups([group])[group])

    def open(
        self, codec: str, txn_id: str, group: str, topic: str, _protocol: str
    ) -> None:
        if codec != ABSENT:
            self.producer = KafkaProducer(
                bootstrap_servers=self.seeds,
                compression_type=None if codec == "none" else codec,
                transactional_id=None if txn_id == ABSENT else txn_id,
                enable_idempotence=True,
            )
        if txn_id != ABSENT:
            self.producer.init_transactions()
        if group != ABSENT:
            self.consumer = KafkaConsumer(
                topic,
                bootstrap_servers=self.seeds,
                group_id=group,
                auto_offset_reset="earliest",
                enable_auto_commit=False,
                isolation_level="read_committed",
                heartbeat_interval_ms=500,
            )

    def close(self) -> None:
        for client in self.producer, self.consumer:
            if client is not None:
                client.close()
        self.producer = self.consumer = None

    def send(self, topic: str, *words: str) -> list[int]:
        receipts = [
            self.producer.send(
                topic, r.value, r.key, [("h", r.header)], r.partition, r.timestamp
            )
            for r in map(Record.parse, words)
        ]
        return [receipt.get().offset for receipt in receipts]

    def poll(self) -> list[Record]:
        return [
            Record(
                m.partition, m.offset, m.timestamp, m.key, m.value, dict(m.headers)["h"]
            )
            for messages in self.consumer.poll(POLL_SECONDS * 1000).values()
            for m in messages
        ]

    def save(self) -> None:
        self.consumer.commit()

    def begin(self) -> None:
        self.producer.begin_transaction()

    def send_offsets(self) -> None:
        offsets = {
            partition: OffsetAndMetadata(self.consumer.position(partition), "", -1)
            for partition in self.consumer.assignment()
        }
        self.producer.send_offsets_to_transaction(
            offsets, self.consumer.group_metadata()
        )

    def commit(self) -> None:
        self.producer.commit_transaction()

    def abort(self) -> None:
        self.producer.abort_transaction()


if __name__ == "__main__":
    serve(Driver(sys.argv[1]))
