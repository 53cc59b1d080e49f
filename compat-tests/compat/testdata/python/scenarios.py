"""Drives Pulsar's Python client, which is built on its C++ client.

Arguments: a scenario's name, a pulsar:// URL and an http:// URL.
"""

import os
import random
import sys
import time
import unittest

import pulsar
from pulsar import CompressionType, ConsumerType

PATIENCE_SECONDS = 30


def send(producer, values):
    """Sends numbers, under twenty keys."""
    for n in values:
        producer.send(str(n).encode(), partition_key=f"key{n % 20}")


def receive(consumer, count):
    return [consumer.receive(PATIENCE_SECONDS * 1000) for _ in range(count)]


def waiting(consumer, millis):
    """Returns the messages that come before a silence of that length."""
    messages = []
    try:
        while True:
            messages.append(consumer.receive(millis))
    except pulsar.Timeout:
        return messages


def numbers(messages):
    return [int(m.data()) for m in messages]


class Scenarios(unittest.TestCase):
    def __init__(self, name, pulsar_url, http_url):
        super().__init__(name)
        self.topic = name
        self.pulsar_url = pulsar_url
        self.http_url = http_url
        self.client = self.connect(pulsar_url)

    def connect(self, url):
        client = pulsar.Client(url)
        self.addCleanup(client.close)
        return client

    def subscribe(self, kind, topic=None, **options):
        return self.client.subscribe(
            topic or self.topic,
            "s",
            consumer_type=kind,
            initial_position=pulsar.InitialPosition.Earliest,
            **options,
        )

    def produce(self, values):
        send(self.client.create_producer(self.topic), values)

    def shares(self, consumers, count):
        """Receives count messages in all, and returns each consumer's share."""
        shares = [[] for _ in consumers]
        deadline = time.monotonic() + PATIENCE_SECONDS
        while sum(map(len, shares)) < count and time.monotonic() < deadline:
            for share, consumer in zip(shares, consumers, strict=True):
                share.extend(waiting(consumer, 10))
        everything = [n for share in shares for n in numbers(share)]
        self.assertCountEqual(everything, range(count))
        return shares

    def expect(self, consumer, want):
        """Receives these numbers in order, and no more."""
        got = receive(consumer, len(want))
        self.assertEqual(numbers(got + waiting(consumer, 500)), list(want))
        return got

    def exclusive(self):
        only = self.subscribe(ConsumerType.Exclusive)
        with self.assertRaises(pulsar.ConsumerBusy):
            self.subscribe(ConsumerType.Exclusive)
        self.produce(range(100))
        only.acknowledge_cumulative(self.expect(only, range(100))[59])
        only.close()
        self.expect(self.subscribe(ConsumerType.Exclusive), range(60, 100))

    def failover(self):
        active = self.subscribe(ConsumerType.Failover, consumer_name="a")
        standby = self.subscribe(ConsumerType.Failover, consumer_name="b")
        self.produce(range(100))
        got, none = self.shares([active, standby], 100)
        if not got:
            active, standby, got, none = standby, active, none, got
        self.assertEqual((numbers(got), none), (list(range(100)), []))
        active.acknowledge_cumulative(got[49])
        active.close()
        self.expect(standby, range(50, 100))

    def shared(self):
        a = self.subscribe(ConsumerType.Shared, receiver_queue_size=10)
        b = self.subscribe(ConsumerType.Shared, receiver_queue_size=10)
        self.produce(range(200))
        of_a, of_b = self.shares([a, b], 200)
        self.assertTrue(of_a and of_b, "a consumer got nothing")
        for m in of_b:
            b.acknowledge(m)
        a.close()
        inherited = receive(b, len(of_a)) + waiting(b, 500)
        self.assertCountEqual(numbers(inherited), numbers(of_a))

    def key_shared(self):
        a = self.subscribe(ConsumerType.KeyShared, consumer_name="a")
        b = self.subscribe(ConsumerType.KeyShared, consumer_name="b")
        self.produce(range(200))
        of_a, of_b = self.shares([a, b], 200)
        for share in of_a, of_b:
            self.assertTrue(share, "a consumer got nothing")
            for key in {m.partition_key() for m in share}:
                got = numbers(m for m in share if m.partition_key() == key)
                self.assertEqual(got, [n for n in range(200) if key == f"key{n % 20}"])
        a.close()
        self.assertCountEqual(numbers(receive(b, len(of_a))), numbers(of_a))

    def batch_index_acks(self):
        first = self.subscribe(ConsumerType.Shared, batch_index_ack_enabled=True)
        producer = self.batching(self.topic)
        for n in range(100):
            producer.send_async(str(n).encode(), lambda *_: None)
        producer.flush()
        for n, m in enumerate(self.expect(first, range(100))):
            self.assertEqual(m.message_id().batch_index(), n)
            if n % 10 != 7:
                first.acknowledge(m)
        first.close()
        second = self.subscribe(ConsumerType.Shared, batch_index_ack_enabled=True)
        self.expect(second, range(7, 100, 10))

    def batching(self, topic, **options):
        """Returns a producer whose batches end only at a flush."""
        return self.client.create_producer(
            topic,
            batching_enabled=True,
            batching_max_publish_delay_ms=1_000_000,
            send_timeout_millis=0,
            **options,
        )

    def negative_acks(self):
        consumer = self.subscribe(
            ConsumerType.Shared, negative_ack_redelivery_delay_ms=100
        )
        self.produce([7])
        for count in range(3):
            [m] = receive(consumer, 1)
            self.assertEqual((m.data(), m.redelivery_count()), (b"7", count))
            consumer.negative_acknowledge(m)

    def chunks(self):
        whole = random.Random(1).randbytes(12 << 20)
        self.client.create_producer(self.topic, chunking_enabled=True).send(whole)
        [m] = receive(self.subscribe(ConsumerType.Exclusive), 1)
        self.assertTrue(m.data() == whole)

    def reader_over_http(self):
        self.client = self.connect(self.http_url)
        reader = self.client.create_reader(self.topic, pulsar.MessageId.earliest)
        self.assertFalse(reader.has_message_available())
        self.produce(range(20))
        got = []
        while reader.has_message_available():
            got.append(reader.read_next(PATIENCE_SECONDS * 1000))
        self.assertEqual(numbers(got), list(range(20)))
        reader.seek(got[14].message_id())
        self.assertEqual(reader.read_next(PATIENCE_SECONDS * 1000).data(), b"15")

    def token(self) -> None:
        """The URL is a TLS listener's, and the environment has CA_FILE and a TOKEN."""
        self.client = pulsar.Client(
            self.pulsar_url,
            authentication=pulsar.AuthenticationToken(os.environ["TOKEN"]),
            tls_trust_certs_file_path=os.environ["CA_FILE"],
        )
        self.addCleanup(self.client.close)
        consumer = self.subscribe(ConsumerType.Shared)
        send(self.client.create_producer(self.topic), range(5))
        self.assertEqual(numbers(receive(consumer, 5)), list(range(5)))
        with self.assertRaises(pulsar.AuthorizationError):
            self.client.create_producer("other/tenants/topic")

    def kafka(self):
        """The test has written the topic from-kafka, and will read to-kafka."""
        consumer = self.subscribe(ConsumerType.Exclusive, "from-kafka")
        for codec in CompressionType.__members__.values():
            producer = self.batching("to-kafka", compression_type=codec)
            for m in receive(consumer, 100):
                producer.send_async(
                    m.data(),
                    lambda *_: None,
                    partition_key=m.partition_key(),
                    properties=m.properties(),
                    event_timestamp=m.event_timestamp(),
                )
            producer.flush()
        self.expect(consumer, [])


if __name__ == "__main__":
    result = unittest.TextTestRunner().run(Scenarios(*sys.argv[1:]))
    sys.exit(not result.wasSuccessful())
