package faults

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"sluice/compat-tests/faults/history"
)

// A txnVersion is a version of Kafka's protocol for transactions.
type txnVersion int

const txnV1, txnV2 txnVersion = 1, 2

// firstEndTxnOfV2 is the version of EndTxn that raises the producer's epoch.
const firstEndTxnOfV2 = 5

func (v txnVersion) options(id string, timeout time.Duration) []kgo.Opt {
	versions := kversion.Stable()
	if v == txnV1 {
		versions.SetMaxKeyVersion(int16(kmsg.Produce), 11)
		versions.SetMaxKeyVersion(int16(kmsg.EndTxn), firstEndTxnOfV2-1)
		versions.SetMaxKeyVersion(int16(kmsg.TxnOffsetCommit), 4)
	}
	// Uncompressed, a request shows the ids of its writes.
	return []kgo.Opt{kgo.TransactionalID(id), kgo.TransactionTimeout(timeout), kgo.MaxVersions(versions), kgo.ProducerBatchCompression(kgo.NoCompression())}
}

type kafkaTransactor struct {
	run     *run
	name    string
	version txnVersion
	lives   int // how many transactional ids it has left behind
	client  *kgo.Client
	timeout time.Duration // of client
}

func (r *run) transactByKafka(name string, logs []history.Log, version txnVersion) {
	r.transact(name, logs, &kafkaTransactor{run: r, name: name, version: version})
}

func (k *kafkaTransactor) id() string { return fmt.Sprintf("%s(%d)", k.name, k.lives) }

func (k *kafkaTransactor) begin(ctx context.Context, timeout time.Duration) error {
	if k.client == nil || k.timeout != timeout {
		k.close()
		k.client, k.timeout = k.run.newKafka(k.version.options(k.id(), timeout)...), timeout
	}
	return doWithin(ctx, k.client.BeginTransaction)
}

func (k *kafkaTransactor) send(ctx context.Context, w *history.Write) (int64, error) {
	record, err := produceWithin(ctx, k.client, kafkaRecord(w))
	if err != nil {
		return 0, err
	}
	return record.Offset, nil
}

func (k *kafkaTransactor) end(ctx context.Context, commit bool) error {
	if err := k.client.AbortBufferedRecords(ctx); err != nil { // there are none unless a send has failed
		return err
	}
	return k.client.EndTransaction(ctx, kgo.TransactionEndTry(commit))
}

func (k *kafkaTransactor) ending() func([]byte) bool {
	id := []byte(k.id())
	return func(request []byte) bool {
		if !bytes.HasPrefix(request, []byte{0, byte(kmsg.EndTxn)}) || !bytes.Contains(request, id) {
			return false
		}
		if got := binary.BigEndian.Uint16(request[2:]); (got >= firstEndTxnOfV2) != (k.version == txnV2) {
			k.run.failf("%s is to test version %d of transactions, and sent version %d of EndTxn", id, k.version, got)
		}
		return true
	}
}

func (k *kafkaTransactor) supersede(ctx context.Context) error {
	successor := k.run.newKafka(k.version.options(k.id(), txnTimeout)...)
	defer successor.Close()
	_, _, err := successor.ProducerID(ctx)
	return err
}

func (k *kafkaTransactor) drop(forGood bool) {
	if k.close(); forGood {
		k.lives++
	}
}

func (k *kafkaTransactor) close() {
	if k.client != nil {
		k.client.Close()
	}
	k.client = nil
}

// pipeByKafka starts a group that copies each input to one of the outputs, and moves its
// offsets in the same transaction. Its second member comes and goes.
func (r *run) pipeByKafka(group string, input, outputs []history.Log, version txnVersion, protocol groupProtocol) {
	r.expectCopies(group, input)
	for i, life := range []time.Duration{time.Hour, 7 * time.Second} {
		writer := r.newWriter(fmt.Sprint(group, "-", i+1))
		r.pipelines.every(time.Second, func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, life)
			defer cancel()
			opts := slices.Concat(version.options(writer.name, txnTimeout), protocol.options(group, input), []kgo.Opt{kgo.WithContext(r.ctx)})
			session, err := kgo.NewGroupTransactSession(r.kafkaOptions(opts...)...)
			if !r.must(err) {
				return
			}
			defer session.Close()
			for err == nil && sleep(ctx, 4*pace) {
				if records := r.poll(ctx, group, session.Client()); len(records) > 0 {
					err = r.copyByKafka(session, writer, group, records, outputs)
				}
			}
			r.logf("%s leaves: %v", writer.name, err)
		})
	}
}

func (r *run) copyByKafka(session *kgo.GroupTransactSession, writer *writer, group string, records []*kgo.Record, outputs []history.Log) error {
	ctx, cancel := context.WithTimeout(r.ctx, txnTimeout)
	defer cancel()
	client, txn := &kafkaTransactor{client: session.Client()}, writer.newTxn()
	if err := doWithin(ctx, session.Begin); err != nil {
		return err
	}
	var writes []*history.Write
	for i, record := range records {
		_, seen := fromKafka(record)
		writes = append(writes, writer.begin(history.Write{Log: outputs[i%len(outputs)], Txn: txn, Pipeline: group, Source: seen.ID}))
	}
	if err := r.sendAll(ctx, client, writes); err != nil {
		return err
	}

	var commits []*history.Commit
	ctx = kgo.PreTxnCommitFnContext(ctx, func(req *kmsg.TxnOffsetCommitRequest) error {
		r.history.With(func(h *history.History) {
			for _, t := range req.Topics {
				for _, p := range t.Partitions {
					commits = append(commits, &history.Commit{
						Log: history.Log{Topic: t.Topic, Partition: p.Partition}, Group: group, Offset: p.Offset, Txn: txn, Began: r.history.Now(),
					})
				}
			}
			h.Commits = append(h.Commits, commits...)
		})
		return nil
	})
	// A session stages no offsets for an abort, unless it finds out late. So that is made to happen.
	if writer.rng.IntN(5) == 0 {
		if err := r.stage(ctx, session.Client(), writer.name, group, txn, records[len(records)-1]); err != nil {
			return err
		}
		_, err := session.End(ctx, kgo.TryAbort)
		return err
	}
	r.decide(txn, history.Unknown)
	committed, err := session.End(ctx, kgo.TryCommit)
	switch {
	case committed:
		r.history.With(func(h *history.History) {
			h.Transactions[txn] = history.Done
			for _, c := range commits {
				c.Outcome, c.Ended = history.Done, r.history.Now()
			}
		})
	case err == nil: // it lost its partitions, and aborted
		r.decide(txn, history.Refused)
	}
	return err
}

// stage adds the offset after a record to a client's open transaction.
func (r *run) stage(ctx context.Context, client *kgo.Client, id, group, txn string, record *kgo.Record) error {
	producer, epoch, err := client.ProducerID(ctx)
	if err != nil {
		return err
	}
	add := &kmsg.AddOffsetsToTxnRequest{TransactionalID: id, ProducerID: producer, ProducerEpoch: epoch, Group: group}
	if _, err := add.RequestWith(ctx, client); err != nil {
		return err
	}
	log, _ := fromKafka(record)
	r.history.With(func(h *history.History) {
		h.Commits = append(h.Commits, &history.Commit{Log: log, Group: group, Offset: record.Offset + 1, Txn: txn, Began: r.history.Now()})
	})
	req := &kmsg.TxnOffsetCommitRequest{TransactionalID: id, ProducerID: producer, ProducerEpoch: epoch, Group: group, Topics: []kmsg.TxnOffsetCommitRequestTopic{
		{Topic: log.Topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Partition: log.Partition, Offset: record.Offset + 1, LeaderEpoch: -1}}},
	}}
	req.MemberID, req.Generation = client.GroupMetadata()
	_, err = req.RequestWith(ctx, client) // if it is refused, there is only less to abort
	return err
}
