package faults

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/compat-tests/faults/history"
	"sluice/compat-tests/harness"
)

func (r *run) newKafka(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(r.kafkaOptions(opts...)...)
	if err != nil {
		panic(err) // only options are checked, and those are ours
	}
	return client
}

// kafkaOptions make a client that gives up on a silent gateway within seconds.
func (r *run) kafkaOptions(opts ...kgo.Opt) []kgo.Opt {
	var seeds []string
	for _, addr := range r.cluster.KafkaAddrs() {
		seeds = append(seeds, harness.Front(addr))
	}
	return append([]kgo.Opt{
		kgo.SeedBrokers(seeds...), kgo.AlwaysRetryEOF(), kgo.MetadataMinAge(200 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 200 * time.Millisecond }), kgo.RequestRetries(1000),
		kgo.RequestTimeoutOverhead(2 * time.Second), kgo.ProduceRequestTimeout(2 * time.Second), kgo.FetchMaxWait(500 * time.Millisecond),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.UnknownTopicRetries(-1),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()), kgo.ConsumeResetOffset(kgo.NoResetOffset()), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
	}, opts...)
}

func kafkaRecord(w *history.Write) *kgo.Record {
	key, value := contentOf(w.ID)
	return &kgo.Record{
		Topic: w.Log.Topic, Partition: w.Log.Partition, Key: []byte(key), Value: value,
		Headers: []kgo.RecordHeader{{Key: idHeader, Value: []byte(w.ID)}},
	}
}

func fromKafka(record *kgo.Record) (history.Log, history.Record) {
	var id string
	if len(record.Headers) == 1 && record.Headers[0].Key == idHeader {
		id = string(record.Headers[0].Value)
	}
	seen := observed(record.Offset, id, string(record.Key), record.Value)
	seen.Epoch = max(record.LeaderEpoch, 0)
	return history.Log{Topic: record.Topic, Partition: record.Partition}, seen
}

// produceIdempotently starts a producer that retries without end, so no write may fail.
func (r *run) produceIdempotently(name string, logs []history.Log) {
	r.expectWrites(name, logs)
	r.writers.start(func(ctx context.Context) {
		client, writer := r.newKafka(kgo.StopProducerOnDataLossDetected(), kgo.ProducerBatchMaxBytes(4<<10)), r.newWriter(name)
		defer client.Close()
		for sleep(ctx, pace) {
			for _, log := range logs {
				w := writer.begin(history.Write{Log: log, Producer: name})
				client.Produce(r.ctx, kafkaRecord(w), func(record *kgo.Record, err error) {
					if err == nil {
						r.end(w, history.Done, record.Offset)
					} else if r.ctx.Err() == nil {
						r.failf("%s was refused %s in %s: %v", name, w.ID, log, err)
					}
				})
			}
		}
		r.await("the last writes of "+name, client.Flush)
	})
}

// poll fails the run on an error that an application would not get over.
func (r *run) poll(ctx context.Context, reader string, client *kgo.Client) []*kgo.Record {
	fetches := client.PollFetches(ctx)
	fetches.EachError(func(topic string, partition int32, err error) {
		// The client reports a session that it lost with its coordinator, and joins again.
		if _, rejoins := errors.AsType[*kgo.ErrGroupSession](err); rejoins {
			r.logf("%s: %v", reader, err)
		} else if ctx.Err() == nil && !errors.Is(err, kgo.ErrClientClosed) {
			r.failf("%s cannot fetch %s/%d: %v", reader, topic, partition, err)
		}
	})
	return fetches.Records()
}

// follow starts a consumer that reads the logs once, from their start.
func (r *run) follow(name string, logs []history.Log) {
	r.expectReads(name, logs)
	r.readers.start(func(ctx context.Context) {
		client := r.newKafka(kgo.ConsumeTopics(logs[0].Topic))
		defer client.Close()
		scans := map[history.Log]*history.Scan{}
		for _, log := range logs {
			client.AddConsumeTopics(log.Topic)
			scans[log] = r.newScan(name, log, 0)
		}
		for ctx.Err() == nil {
			for _, record := range r.poll(ctx, name, client) {
				log, seen := fromKafka(record)
				r.extend(scans[log], seen)
			}
		}
	})
}

// A groupProtocol is how the members of a group come by their partitions.
type groupProtocol bool

const classic, kip848 groupProtocol = false, true

func (p groupProtocol) options(group string, logs []history.Log) []kgo.Opt {
	opts := []kgo.Opt{
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(logs[0].Topic), kgo.DisableAutoCommit(),
		kgo.SessionTimeout(6 * time.Second), kgo.RebalanceTimeout(6 * time.Second), kgo.HeartbeatInterval(500 * time.Millisecond),
	}
	if p == kip848 {
		opts = append(opts, kgo.ServerSideBalancer())
	}
	return opts
}

// consumeInGroup starts members that commit what they read. All but the first
// leave and join now and then.
func (r *run) consumeInGroup(group string, logs []history.Log, members int, protocol groupProtocol) {
	r.expectReads(group, logs)
	r.movedOn = append(r.movedOn, func(h *history.History, healed history.Time) error {
		for _, c := range h.Commits {
			if c.Group == group && c.Outcome == history.Done && c.Began > healed {
				return nil
			}
		}
		return fmt.Errorf("no new commit of %s is acknowledged", group)
	})
	r.readers.start(func(ctx context.Context) { r.member(ctx, group, logs, protocol) })
	for range members - 1 {
		r.readers.every(time.Second, func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, 7*time.Second)
			defer cancel()
			r.member(ctx, group, logs, protocol)
		})
	}
}

func (r *run) member(ctx context.Context, group string, logs []history.Log, protocol groupProtocol) {
	var scans sync.Map // by log
	resume := func(_ context.Context, _ *kgo.Client, fetched *kmsg.OffsetFetchResponse) error {
		for _, t := range fetched.Topics {
			for _, p := range t.Partitions {
				log := history.Log{Topic: t.Topic, Partition: p.Partition}
				scans.Store(log, r.newScan(group, log, max(p.Offset, 0)))
			}
		}
		return nil
	}
	client := r.newKafka(append(protocol.options(group, logs), kgo.WithContext(r.readers.ctx), kgo.BlockRebalanceOnPoll(), kgo.OnOffsetsFetched(resume))...)
	defer client.CloseAllowingRebalance()
	for ctx.Err() == nil {
		next := map[history.Log]int64{}
		for _, record := range r.poll(ctx, group, client) {
			log, seen := fromKafka(record)
			scan, _ := scans.Load(log)
			r.extend(scan.(*history.Scan), seen)
			next[log] = seen.Offset + 1
		}
		if len(next) > 0 {
			r.commit(ctx, client, group, logs[0].Topic, next)
		}
		client.AllowRebalance()
		sleep(ctx, 2*pace)
	}
}

// commit sends one request and never repeats it, so that its answer is about that one.
func (r *run) commit(ctx context.Context, client *kgo.Client, group, topic string, offsets map[history.Log]int64) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	find := kmsg.NewPtrFindCoordinatorRequest()
	find.CoordinatorKey = group
	found, err := find.RequestWith(ctx, client)
	if err != nil || found.ErrorCode != 0 {
		return
	}
	req, commits := kmsg.NewPtrOffsetCommitRequest(), map[int32]*history.Commit{}
	req.Group, req.Topics = group, []kmsg.OffsetCommitRequestTopic{{Topic: topic}}
	req.MemberID, req.Generation = client.GroupMetadata()
	r.history.With(func(h *history.History) {
		for log, offset := range offsets {
			req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: log.Partition, Offset: offset, LeaderEpoch: -1})
			commits[log.Partition] = &history.Commit{Log: log, Group: group, Offset: offset, Began: r.history.Now()}
			h.Commits = append(h.Commits, commits[log.Partition])
		}
	})
	resp, err := req.RequestWith(ctx, client.Broker(int(found.NodeID)))
	if err != nil {
		return
	}
	r.history.With(func(*history.History) {
		for _, p := range resp.Topics[0].Partitions {
			c := commits[p.Partition]
			switch c.Ended = r.history.Now(); p.ErrorCode {
			case 0:
				c.Outcome = history.Done
			case kerr.IllegalGeneration.Code, kerr.UnknownMemberID.Code, kerr.RebalanceInProgress.Code, kerr.StaleMemberEpoch.Code:
				c.Outcome = history.Refused
			}
		}
	})
}
