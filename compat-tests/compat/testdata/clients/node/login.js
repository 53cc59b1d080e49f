// Logs in over TLS and produces for a while, as login_test.go orders.
import { readFileSync } from "node:fs";
import process from "node:process";
import { setTimeout } from "node:timers/promises";
import kafkajs from "kafkajs";

const [seeds, ca, mechanism, secret, topic, seconds] = process.argv.slice(2);
const read = (file) => readFileSync(file, "utf8");

const config = { brokers: seeds.split(","), ssl: { ca: read(ca) } };
if (mechanism === "certificate") {
  config.ssl.cert = config.ssl.key = read(secret);
} else if (mechanism === "OAUTHBEARER") {
  config.sasl = { mechanism, oauthBearerProvider: async () => ({ value: read(secret) }) };
} else {
  config.sasl = { mechanism, username: "alice", password: read(secret) };
}
const producer = new kafkajs.Kafka(config).producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
await producer.connect();
const until = Date.now() + 1000 * seconds;
do {
  await producer.send({ topic, messages: [{ value: "hello" }] });
  await setTimeout(50);
} while (Date.now() < until);
await producer.disconnect();
