package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"sluice/compat-tests/faults/history"
)

// A workload makes its topics, and starts clients that put what they see in the
// history. Those of a plan run at once. Every topic is read back in the audit.
type workload func(*run)

var plainWorkloads = []workload{
	func(r *run) { // Kafka's usual application, on the bookies alone
		logs := r.newTopic("orders", 3, "remote.storage.enable=false")
		r.produceIdempotently("kafka-1", logs)
		r.produceIdempotently("kafka-2", logs)
		r.consumeInGroup("billing", logs, 2, classic)
		r.consumeInGroup("shipping", logs, 2, kip848)
		r.watch(logs, "billing", "shipping")
	},
	func(r *run) { // Pulsar's
		logs := r.newTopic("jobs", 2, "remote.storage.enable=false")
		r.publish("pulsar-1", logs, unbatched, pace)
		r.publish("pulsar-2", logs, batched, pace)
		r.consumeShared("workers", logs, 2)
	},
	func(r *run) { // clients that take each gateway at its word
		logs := r.newTopic("probes", 3, "remote.storage.enable=false")
		r.probe(logs)
		r.follow("tail", logs)
		r.watch(logs)
	},
	func(r *run) { // both protocols on one topic, read again and again from every tier
		logs := r.newTopic("archive", 1)
		r.produceIdempotently("kafka-3", logs)
		r.publish("pulsar-3", logs, batched, pace)
		r.consumeShared("indexers", logs, 1)
		r.replay(logs)
	},
	func(r *run) { // compaction, which in half of each layout's seeds reaches into the bucket
		logs := r.newTopic("state", 1, "cleanup.policy=compact", "min.cleanable.dirty.ratio=0.01",
			fmt.Sprint("delete.retention.ms=", tombstoneRetention.Milliseconds()), fmt.Sprint("remote.storage.enable=", r.seed/uint64(len(layouts))%2 == 0))
		r.produceIdempotently("kafka-4", logs)
		r.publish("pulsar-4", logs, batched, pace)
		r.replay(logs)
	},
}

var txnWorkloads = []workload{
	func(r *run) { // transactions of every kind, interleaved on the bookies, in the bucket and under compaction
		debits, credits := r.newTopic("debits", 2, "remote.storage.enable=false"), r.newTopic("credits", 1)
		balances := r.newTopic("balances", 1, "cleanup.policy=compact", "min.cleanable.dirty.ratio=0.01",
			fmt.Sprint("delete.retention.ms=", tombstoneRetention.Milliseconds()))
		logs := slices.Concat(debits, credits, balances)
		r.transactByKafka("kafka-v1", logs, txnV1)
		r.transactByKafka("kafka-v2", logs, txnV2)
		r.transactByPulsar("pulsar-txn", logs)
		r.follow("accountant", slices.Concat(debits, credits))
		r.consumeShared("clerks", credits, 1)
		r.consumeInShareGroup("tellers", debits, 2)
		r.replay(slices.Concat(credits, balances))
		r.watch(debits)
	},
	func(r *run) { // pipelines, which consume and produce in one transaction
		input, outputs := r.newTopic("requests", 2, "remote.storage.enable=false"), slices.Concat(r.newTopic("replies", 1), r.newTopic("receipts", 1))
		r.publish("pulsar-5", input, unbatched, 8*pace)
		r.pipeByKafka("copiers-v1", input, outputs, txnV1, classic)
		r.pipeByKafka("copiers-v2", input, outputs, txnV2, kip848)
		r.pipeByPulsar("copiers", input, outputs)
		r.follow("requester", outputs)
		r.watch(input, "copiers-v1", "copiers-v2")
	},
}

// pace is the time between one producer's writes to each of its partitions.
const pace = 50 * time.Millisecond

const tombstoneRetention = 4 * time.Second

// newTopic takes Kafka's configs as "name=value".
func (r *run) newTopic(name string, partitions int32, configs ...string) (logs []history.Log) {
	r.await("topic "+name, func(ctx context.Context) error { return r.createTopic(ctx, name, partitions, configs...) })
	if slices.Contains(configs, "cleanup.policy=compact") {
		r.history.With(func(h *history.History) { h.Compacted[name] = tombstoneRetention })
	}
	for p := range partitions {
		logs = append(logs, history.Log{Topic: name, Partition: p})
	}
	r.logs = append(r.logs, logs...)
	return logs
}

func (r *run) createTopic(ctx context.Context, name string, partitions int32, configs ...string) error {
	settings := map[string]*string{}
	for _, c := range configs {
		key, value, _ := strings.Cut(c, "=")
		settings[key] = &value
	}
	reply, err := r.admin.CreateTopic(ctx, partitions, -1, settings, name)
	switch {
	case errors.Is(err, kerr.TopicAlreadyExists):
		return nil
	case errors.Is(err, kerr.InvalidConfig):
		r.failf("create %s: %s", name, reply.ErrMessage)
	}
	return err
}

// idHeader names the header, or property, that has a record's id. The id gives
// its key and its value: "KEY/PRODUCER/NUMBER", and "!" after that of a tombstone.
const idHeader = "id"

func contentOf(id string) (key string, value []byte) {
	key, _, _ = strings.Cut(id, "/")
	if strings.HasSuffix(id, "!") {
		return key, nil
	}
	hash := fnv.New32a()
	hash.Write([]byte(id))
	return key, bytes.Repeat([]byte(id), 1+int(hash.Sum32()%30))
}

func observed(offset int64, id, key string, value []byte) history.Record {
	wantKey, wantValue := contentOf(id)
	return history.Record{Offset: offset, ID: id, Damaged: key != wantKey || !bytes.Equal(value, wantValue)}
}

// A writer makes the writes of one producer, for one goroutine.
type writer struct {
	run   *run
	name  string
	rng   *rand.Rand
	count int
}

func (r *run) newWriter(name string) *writer {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return &writer{run: r, name: name, rng: rand.New(rand.NewPCG(r.seed, hash.Sum64()))}
}

// begin records that a write is about to be sent. Unless it has a key, it gets
// one of a few that drift with time, so that many end their lives on a value or on a tombstone.
func (w *writer) begin(write history.Write) *history.Write {
	w.count++
	write.Began, write.Offset = w.run.history.Now(), history.NoOffset
	drawn := write.Key == ""
	if drawn {
		write.Key = fmt.Sprint("k", 4*int(write.Began/time.Second)+w.rng.IntN(16))
	}
	write.ID = fmt.Sprintf("%s/%s/%d", write.Key, w.name, w.count)
	w.run.history.With(func(h *history.History) {
		_, compacted := h.Compacted[write.Log.Topic]
		if write.Tombstone = drawn && compacted && w.rng.IntN(4) == 0; write.Tombstone {
			write.ID += "!"
		}
		h.Writes = append(h.Writes, &write)
	})
	return &write
}

func (r *run) end(w *history.Write, outcome history.Outcome, offset int64) {
	r.history.With(func(*history.History) { w.Ended, w.Outcome, w.Offset = r.history.Now(), outcome, offset })
}

// expectWrites requires a producer to get a new write acknowledged in each log.
func (r *run) expectWrites(producer string, logs []history.Log) {
	r.movedOn = append(r.movedOn, func(h *history.History, healed history.Time) error {
		left := slices.Clone(logs)
		for _, w := range h.Writes {
			if w.Producer == producer && h.Promised(w) && w.Began > healed {
				left = slices.DeleteFunc(left, func(l history.Log) bool { return l == w.Log })
			}
		}
		if len(left) > 0 {
			return fmt.Errorf("no new write of producer %q is acknowledged in %v", producer, left)
		}
		return nil
	})
}

// expectReads requires a reader to have seen every acknowledged write to the logs.
func (r *run) expectReads(reader string, logs []history.Log) {
	r.caughtUp = append(r.caughtUp, func(h *history.History, _ history.Time) error {
		seen := map[string]bool{}
		for _, s := range h.Scans {
			for i := 0; s.Reader == reader && i < len(s.Records); i++ {
				seen[s.Records[i].ID] = true
			}
		}
		for _, d := range h.Deliveries {
			if d.Subscription == reader {
				seen[d.ID] = true
			}
		}
		for _, w := range h.Writes {
			if h.Promised(w) && !seen[w.ID] && slices.Contains(logs, w.Log) {
				return fmt.Errorf("%s has not got %s, at offset %d of %s", reader, w.ID, w.Offset, w.Log)
			}
		}
		return nil
	})
}

// newScan records that a reader is about to read from an offset.
func (r *run) newScan(reader string, log history.Log, from int64) *history.Scan {
	s := &history.Scan{Log: log, Reader: reader, From: from, Began: r.history.Now()}
	r.history.With(func(h *history.History) { h.Scans = append(h.Scans, s) })
	return s
}

func (r *run) extend(s *history.Scan, record history.Record) {
	record.At = r.history.Now()
	r.history.With(func(*history.History) { s.Records = append(s.Records, record) })
}
