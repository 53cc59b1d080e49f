// Drives kafkajs by the orders of driver_test.go.
import process from "node:process";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";
import { inspect } from "node:util";
import kafkajs from "kafkajs";

const { CompressionTypes, ConfigResourceTypes, Kafka, Partitioners } = kafkajs;
const RETENTION = "retention.ms";
const ABSENT = "-";

const kafka = new Kafka({
  brokers: process.argv[2].split(","),
  // Its own logger writes to standard output, which carries the answers.
  logCreator: () => (entry) => process.stderr.write(`${JSON.stringify(entry.log)}\n`),
});
const admin = kafka.admin();
const resource = (name) => ({ type: ConfigResourceTypes.TOPIC, name });

let producer, compression, transaction;
let consumer, source, crash;
let inbox = [];
const unsaved = new Map(); // from a partition to the offset after those polled

async function openConsumer(groupId, topic) {
  consumer = kafka.consumer({ groupId, heartbeatInterval: 500, maxWaitTimeInMs: 200 });
  source = { groupId, topic };
  consumer.on(consumer.events.CRASH, ({ payload }) => {
    crash = payload.restart ? crash : payload.error;
  });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    autoCommit: false,
    eachMessage: async ({ partition, message }) => inbox.push({ partition, ...message }),
  });
}

function takeUnsaved() {
  const offsets = [...unsaved].map(([partition, offset]) => ({ partition, offset }));
  unsaved.clear();
  return offsets;
}

const orders = {
  async create_topic(topic, partitions, value) {
    const configEntries = [{ name: RETENTION, value }];
    const topics = [{ topic, numPartitions: Number(partitions), replicationFactor: 3, configEntries }];
    if (!(await admin.createTopics({ topics }))) {
      throw new Error("the topic already exists"); // which is all that false means
    }
  },
  add_partitions: (topic, total) => admin.createPartitions({ topicPartitions: [{ topic, count: Number(total) }] }),
  set_retention: (topic, value) =>
    admin.alterConfigs({ resources: [{ ...resource(topic), configEntries: [{ name: RETENTION, value }] }] }),
  async describe_topic(topic) {
    const { topics } = await admin.fetchTopicMetadata({ topics: [topic] });
    const { resources } = await admin.describeConfigs({ resources: [{ ...resource(topic), configNames: [RETENTION] }] });
    return [topics[0].partitions.length, resources[0].configEntries[0].configValue];
  },
  list_topics: () => admin.listTopics(),
  delete_topic: (topic) => admin.deleteTopics({ topics: [topic] }),
  list_groups: async () => (await admin.listGroups()).groups.map((group) => group.groupId),
  count_members: async (group) => [(await admin.describeGroups([group])).groups[0].members.length],
  async delete_group(group) {
    await admin.deleteGroups([group]);
  },

  async open(codec, transactionalId, group, topic) {
    if (codec !== ABSENT) {
      compression = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP }[codec];
      producer = kafka.producer({
        createPartitioner: Partitioners.DefaultPartitioner,
        idempotent: true,
        maxInFlightRequests: 1,
        transactionalId: transactionalId === ABSENT ? undefined : transactionalId,
      });
      await producer.connect();
    }
    if (group !== ABSENT) {
      await openConsumer(group, topic);
    }
  },
  async close() {
    await producer?.disconnect();
    await consumer?.disconnect();
    producer = consumer = transaction = undefined;
    inbox = [];
    unsaved.clear();
  },

  async send(topic, ...words) {
    const messages = words.map((word) => {
      const [partition, , timestamp, key, value, h] = word.split(",");
      return { partition: Number(partition), timestamp: Number(timestamp), key, value, headers: { h } };
    });
    const receipts = await (transaction ?? producer).send({ topic, messages, compression });
    const next = Object.fromEntries(receipts.map((r) => [r.partition, Number(r.baseOffset)]));
    return messages.map((m) => next[m.partition]++);
  },
  async poll() {
    await setTimeout(200);
    if (crash) {
      throw crash;
    }
    return inbox.splice(0).map((m) => {
      unsaved.set(m.partition, String(Number(m.offset) + 1));
      return [m.partition, m.offset, m.timestamp, m.key, m.value, m.headers.h].join(",");
    });
  },
  save: () => consumer.commitOffsets(takeUnsaved().map((offset) => ({ topic: source.topic, ...offset }))),

  async begin() {
    transaction = await producer.transaction();
  },
  send_offsets: () =>
    transaction.sendOffsets({
      consumerGroupId: source.groupId,
      topics: [{ topic: source.topic, partitions: takeUnsaved() }],
    }),
  commit: () => transaction.commit(),
  abort: () => transaction.abort(),
};

await admin.connect();
for await (const line of createInterface({ input: process.stdin })) {
  const [order, ...args] = line.split(" ");
  try {
    const answer = await orders[order](...args);
    process.stdout.write(`ok ${Array.isArray(answer) ? answer.join(" ") : ""}\n`);
  } catch (error) {
    process.stdout.write(`error ${inspect(error).replaceAll("\n", " ")}\n`);
  }
}
