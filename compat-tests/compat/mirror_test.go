package compat

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/compat-tests/harness"
	"sluice/compat-tests/support"
)

func TestMirrorMakerCopiesFromKafkaAndToIt(t *testing.T) {
	jars, err := harness.ConnectClasspath(t.Context())
	noError(t, err)
	sluice, kafka := runBrokers(t), runApacheKafka(t, 1)
	flows := map[string]*mirrorFlow{
		"from Kafka": {source: kafka, target: sluice, topic: "orders", copy: "kafka.orders", group: "billing"},
		"to Kafka":   {source: sluice, target: kafka, topic: "clicks", copy: "sluice.clicks", group: "ranking"},
	}
	for _, f := range flows {
		f.prepare(t)
	}

	properties := tempFile(t,
		"clusters=kafka,sluice",
		"kafka.bootstrap.servers="+bootstrapServers(kafka), "sluice.bootstrap.servers="+bootstrapServers(sluice),
		"kafka->sluice.enabled=true", "sluice->kafka.enabled=true",
		"sync.group.offsets.enabled=true", "offset.lag.max=0",
		// The defaults are minutes.
		"sync.group.offsets.interval.seconds=1", "emit.checkpoints.interval.seconds=1", "sync.topic.configs.interval.seconds=1",
		"refresh.topics.interval.seconds=1",
		// Apache Kafka has one node here.
		"replication.factor=1", "checkpoints.topic.replication.factor=1", "heartbeats.topic.replication.factor=1",
		"offset-syncs.topic.replication.factor=1", "offset.storage.replication.factor=1",
		"status.storage.replication.factor=1", "config.storage.replication.factor=1")
	harness.Run(t, func(dir string) (*harness.Cluster, error) {
		return harness.NewJava(dir, 1, jars, "", func(*harness.Node) []string {
			return []string{quietJava, "org.apache.kafka.connect.mirror.MirrorMaker", properties}
		})
	})

	for name, f := range flows {
		t.Run(name, func(t *testing.T) {
			f.expectRecords(t)
			f.expectConfigs(t)
			f.expectGroupToResume(t)
			support.Application(t, "MirrorMaker 2, "+name, connectVersion,
				"Copies records and topic configs, and translates a group's offsets so that it resumes on the copy")
		})
	}
}

const (
	mirrorPartitions = 3
	mirrorRound      = 200 // records that one call of produce gives each partition
	mirrorDeleted    = 50  // of the first round, so that the copy's offsets differ
)

// A mirrorFlow is one topic, and a group that reads it, on their way to another cluster.
type mirrorFlow struct {
	source, target     *harness.Cluster
	topic, copy, group string
	rounds             int
	want               [mirrorPartitions][]string // what is in the source
}

// prepare makes the topic, with a group that has read all of it.
func (f *mirrorFlow) prepare(t *testing.T) {
	makeTopics(t, f.source, mirrorPartitions, map[string]*string{
		"cleanup.policy": new("compact,delete"), "retention.ms": new("86400000"), "max.message.bytes": new("2000000"),
	}, f.topic)
	f.produce(t)
	admin := kadm.NewClient(goClient(t, f.source))
	var deleted, read kadm.Offsets
	for p := range int32(mirrorPartitions) {
		deleted.AddOffset(f.topic, p, mirrorDeleted, -1)
		read.AddOffset(f.topic, p, mirrorRound, -1)
		f.want[p] = f.want[p][mirrorDeleted:]
	}
	answers, err := admin.DeleteRecords(bounded(t), deleted)
	noError(t, errors.Join(err, answers.Error()))
	noError(t, admin.CommitAllOffsets(bounded(t), f.group, read))
}

func (f *mirrorFlow) produce(t *testing.T) {
	var records []*kgo.Record
	for i := range mirrorPartitions * mirrorRound {
		r := &kgo.Record{
			Topic: f.topic, Partition: int32(i % mirrorPartitions),
			Key: fmt.Appendf(nil, "%d/%d", f.rounds, i), Value: fmt.Append(nil, "\x00\xff", i),
			Headers:   []kgo.RecordHeader{{Key: "number", Value: fmt.Append(nil, i)}},
			Timestamp: time.Now().Add(-time.Duration(i) * time.Second),
		}
		records = append(records, r)
		f.want[r.Partition] = append(f.want[r.Partition], mirroredParts(r))
	}
	f.rounds++
	noError(t, goClient(t, f.source, kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(bounded(t), records...).FirstErr())
}

func mirroredParts(r *kgo.Record) string {
	return fmt.Sprintf("%q %q %q at %d", r.Key, r.Value, r.Headers, r.Timestamp.UnixMilli())
}

// expectFrom reads the copy, and requires each partition's records from an index on.
func (f *mirrorFlow) expectFrom(t *testing.T, first int, opts ...kgo.Opt) {
	t.Helper()
	client := goClient(t, f.target, append(opts, kgo.ConsumeTopics(f.copy))...)
	defer client.Close()
	var read [mirrorPartitions]int
	for ctx, left := bounded(t), mirrorPartitions*(len(f.want[0])-first); left > 0; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("%s lacks %d records: %v", f.copy, left, err)
		}
		for _, r := range fetches.Records() {
			at, want := first+read[r.Partition], f.want[r.Partition]
			if got := mirroredParts(r); r.Offset != int64(at) || at >= len(want) || got != want[at] {
				t.Fatalf("partition %d has %s at offset %d, where record %d of the source is due", r.Partition, got, r.Offset, at)
			}
			read[r.Partition]++
			left--
		}
	}
}

func (f *mirrorFlow) expectRecords(t *testing.T) {
	admin := kadm.NewClient(goClient(t, f.target))
	waitUntil(t, f.copy+" exists", func(ctx context.Context) error {
		_, err := topicEnds(ctx, admin.ListEndOffsets, f.copy)
		return err
	})
	f.expectFrom(t, 0)
}

func (f *mirrorFlow) expectConfigs(t *testing.T) {
	target := kadm.NewClient(goClient(t, f.target))
	expect := func(want map[string]string) {
		waitUntil(t, f.copy+" has its source's configs", func(ctx context.Context) error {
			described, err := target.DescribeTopicConfigs(ctx, f.copy)
			if err != nil {
				return err
			}
			got := map[string]string{}
			for _, c := range described[0].Configs {
				if c.Source == kmsg.ConfigSourceDynamicTopicConfig {
					got[c.Key] = c.MaybeValue()
				}
			}
			if !maps.Equal(got, want) {
				return fmt.Errorf("it has %v, want %v", got, want)
			}
			return nil
		})
	}
	expect(map[string]string{"cleanup.policy": "compact,delete", "retention.ms": "86400000", "max.message.bytes": "2000000"})

	altered, err := kadm.NewClient(goClient(t, f.source)).AlterTopicConfigs(bounded(t), []kadm.AlterConfig{
		{Name: "retention.ms", Value: new("172800000")}, {Name: "max.message.bytes", Op: kadm.DeleteConfig},
	}, f.topic)
	noError(t, err)
	noError(t, altered[0].Err)
	expect(map[string]string{"cleanup.policy": "compact,delete", "retention.ms": "172800000"})
}

// expectGroupToResume moves the group to the copy, where it must read just what it had not read.
func (f *mirrorFlow) expectGroupToResume(t *testing.T) {
	const translated = mirrorRound - mirrorDeleted
	target := kadm.NewClient(goClient(t, f.target))
	waitUntil(t, f.group+" has offsets on the copy", func(ctx context.Context) error {
		offsets, err := target.FetchOffsets(ctx, f.group)
		for p := range int32(mirrorPartitions) {
			if o, _ := offsets.Lookup(f.copy, p); o.At != translated {
				return errors.Join(err, fmt.Errorf("partition %d is at %d, want %d", p, o.At, translated))
			}
		}
		return nil
	})
	f.produce(t)
	f.expectFrom(t, translated, kgo.ConsumerGroup(f.group))
}
