"""Logs in over TLS and produces for a while, as login_test.go orders."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

library, seeds, ca, mechanism, secret, topic, seconds = sys.argv[1:]
USER = "alice"


def read_secret() -> str:
    return Path(secret).read_text()


def open_librdkafka() -> Callable[[], object]:
    from confluent_kafka import KafkaException, Producer

    def stop(error: Any) -> None:
        if error is not None and error.name() not in (
            "_TRANSPORT",
            "_ALL_BROKERS_DOWN",
        ):
            raise KafkaException(error)

    config: dict[str, Any] = {
        "bootstrap.servers": seeds,
        "ssl.ca.location": ca,
        "error_cb": stop,
    }
    if mechanism == "certificate":
        config["security.protocol"] = "SSL"
        config["ssl.certificate.location"] = config["ssl.key.location"] = secret
    else:
        config |= {"security.protocol": "SASL_SSL", "sasl.mechanism": mechanism}
    if mechanism == "OAUTHBEARER":
        config["oauth_cb"] = lambda _: (read_secret(), time.time() + 2)
    elif mechanism != "certificate":
        config |= {"sasl.username": USER, "sasl.password": read_secret()}
    producer = Producer(config)

    def send() -> None:
        producer.produce(topic, b"hello", on_delivery=lambda error, _: stop(error))
        while producer.flush(0.1):
            pass

    return send


def open_kafka_python() -> Callable[[], object]:
    from kafka import KafkaProducer
    from kafka.net.sasl.oauth import AbstractTokenProvider

    config: dict[str, Any] = {"bootstrap_servers": seeds.split(","), "ssl_cafile": ca}
    if mechanism == "certificate":
        config |= {"security_protocol": "SSL", "ssl_certfile": secret}
    else:
        config |= {"security_protocol": "SASL_SSL", "sasl_mechanism": mechanism}
    if mechanism == "OAUTHBEARER":
        methods = {"token": lambda _: read_secret()}
        tokens = type("Tokens", (AbstractTokenProvider,), methods)
        config["sasl_oauth_token_provider"] = tokens()
    elif mechanism != "certificate":
        config |= {"sasl_plain_username": USER, "sasl_plain_password": read_secret()}
    producer = KafkaProducer(**config)
    return lambda: producer.send(topic, b"hello").get()


def main() -> None:
    send = open_librdkafka() if library == "librdkafka" else open_kafka_python()
    send()
    until = time.monotonic() + float(seconds)
    while time.monotonic() < until:
        time.sleep(0.05)
        send()


main()
