package main

import (
	"context"
	"fmt"
	"slices"
)

// system is what a figure was measured on.
type system string

const (
	sluice       system = "Sluice"
	kafka        system = "Kafka"
	apachePulsar system = "Pulsar"
	disk         system = "disk"
	// These are measured within Sluice's own trial.
	plainDownload system = "download"
	decoded       system = "decoded"
	relayed       system = "relayed"
	undisturbed   system = "undisturbed"
	// nobody is the rival of a goal that bounds the figure itself.
	nobody system = ""
)

// quantity is what a figure measures, named by its unit.
type quantity string

const (
	throughput quantity = "MB/s"
	serverCPU  quantity = "server CPU s/GB"
	clientCPU  quantity = "client CPU s/GB"
	latency    quantity = "median ms"
	memory     quantity = "MB resident"
	firstAck   quantity = "s to first ack"

	writeRate   quantity = "MB/s written"
	writeCPU    quantity = "server CPU s/GB written"
	writerCPU   quantity = "client CPU s/GB written"
	readRate    quantity = "MB/s read"
	readCPU     quantity = "server CPU s/GB read"
	readerCPU   quantity = "client CPU s/GB read"
	addedMemory quantity = "MB more resident"

	farRate     quantity = "MB/s read from afar"
	drainRate   quantity = "MB/s drained"
	storeCPU    quantity = "MinIO's CPU s/GB read"
	tailLatency quantity = "99th percentile ms"
)

// row is one setting in which the systems are compared.
type row struct {
	name            string
	nodes           int
	kafkaProperties []string
	serverFlags     []string // of Sluice
	roles           []string // of Sluice's nodes, if they do not each have all
	auth            bool     // Sluice's clients must log in
	load            []string // flags of `sluice bench`
	write, read     phase    // of a transfer
	subscribes      bool     // read needs a Pulsar subscription
	measure         func(*trial, context.Context) error
	goals           []goal
}

// nativeKafka is the row that a goal compares with when Sluice is its own rival.
const nativeKafka = "kafka-to-kafka"

// goal bounds the ratio of Sluice's median to a rival's.
type goal struct {
	title    string
	quantity quantity
	rival    system
	ratio    float64
}

// met reports whether a ratio reaches the goal. Only of a rate is more better.
func (g goal) met(ratio float64) bool {
	if slices.Contains([]quantity{throughput, writeRate, readRate, farRate, loneCommits, crowdCommits, exportRate, exportCPURate, replayRate}, g.quantity) {
		return ratio >= g.ratio
	}
	return ratio <= g.ratio
}

func allRows() []row {
	// Kafka serves one request of a connection at a time, so one producer would not load it fully.
	const producers = "--producers=4"
	return slices.Concat([]row{{
		name: "one-node", nodes: 1, measure: (*trial).throughput,
		load:  []string{producers, "--partitions=16"},
		goals: []goal{{"Kafka's defaults (no fsync), one node, 16 partitions: produce MB/s", throughput, kafka, 1}},
	}, {
		name: "fsync", nodes: 1, measure: (*trial).throughput,
		kafkaProperties: []string{"log.flush.interval.messages=1"}, // the broker's name for flush.messages
		load:            []string{producers, "--partitions=100", "--keyed"},
		goals:           []goal{{"Kafka with `flush.messages=1`, one node, 100 partitions, keyed records: produce MB/s", throughput, kafka, 2}},
	}, {
		name: "three-nodes", nodes: 3, measure: (*trial).throughput,
		load:  []string{producers, "--partitions=16", "--replication-factor=3"},
		goals: []goal{{"Kafka's defaults, three nodes, three copies: produce MB/s", throughput, kafka, 1}},
	}, {
		name: "latency", nodes: 1, measure: (*trial).latency,
		load:  []string{"--mode=latency", "--partitions=1"},
		goals: []goal{{"A bare 4 KiB write and sync to a growing file: median ack of a lone record, ms", latency, disk, 2}},
	}, {
		name: "start", nodes: 1, measure: (*trial).start,
		goals: []goal{
			{"Kafka: idle memory, MB", memory, kafka, 0.25},
			{"Kafka: time from start to first ack, s", firstAck, kafka, 0.1},
		},
	}, {
		name: nativeKafka, nodes: 1, measure: (*trial).transfer, write: writeKafka, read: readKafka,
	}, {
		name: "pulsar-to-pulsar", nodes: 1, measure: (*trial).transfer, write: writePulsar, read: readPulsar, subscribes: true,
		goals: []goal{
			{"Apache Pulsar, syncing its journal: Pulsar to Pulsar, MB/s written", writeRate, apachePulsar, 2},
			{"Apache Pulsar, syncing its journal: Pulsar to Pulsar, MB/s read", readRate, apachePulsar, 2},
			{"Its own Kafka to Kafka: Pulsar to Pulsar, CPU s/GB written", writeCPU, sluice, 1.5},
			{"Its own Kafka to Kafka: Pulsar to Pulsar, CPU s/GB read", readCPU, sluice, 1.5},
		},
	}, {
		name: "kafka-to-pulsar", nodes: 1, measure: (*trial).transfer, write: writeKafka, read: readPulsar, subscribes: true,
		goals: []goal{{"Its own Kafka to Kafka: Kafka to Pulsar, CPU s/GB read", readCPU, sluice, 3}},
	}, {
		name: "pulsar-to-kafka", nodes: 1, measure: (*trial).transfer, write: writePulsar, read: readKafka,
		goals: []goal{{"Its own Kafka to Kafka: Pulsar to Kafka, CPU s/GB read", readCPU, sluice, 3}},
	}, {
		name: "delayed", nodes: 1, measure: (*trial).delayed, serverFlags: []string{fmt.Sprintf("--cache-bytes=%dMiB", delayedCacheMiB)},
		goals: []goal{{"A fixed bound: resident memory that a million delayed messages add, MB", addedMemory, nobody, 100}},
	}, {
		name: coldRow, nodes: 1, measure: (*trial).coldReads,
		serverFlags: []string{fmt.Sprint("--ledger-max-bytes=", coldLedgerBytes), "--offload-delete-lag=0"},
		goals: []goal{
			{"A plain download of the same objects from MinIO: a cold read, MB/s", readRate, plainDownload, 0.7},
			{"A fixed bound: a cold read of one partition with 30 ms added to each request, MB/s", farRate, nobody, 100},
			{"Its own live writes alone: their 99th percentile while a backlog drains from MinIO, ms", tailLatency, undisturbed, 2},
		},
	}, sortedRow(), exportRow()}, migrationRows(), transactionRows(), rebalanceRows(), quotaRows(), failoverRows())
}
