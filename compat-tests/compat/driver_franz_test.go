package compat

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// pollWait is how long a driver waits for records.
const pollWait = 200 * time.Millisecond

type franzDriver struct {
	ctx     context.Context
	seeds   kgo.Opt
	tuning  []kgo.Opt
	admin   *kadm.Client
	client  *kgo.Client
	session *kgo.GroupTransactSession // for a transactional producer that also consumes
	polled  []*kgo.Record
	acked   chan error // the first failure to settle
}

func startFranz(t *testing.T, seeds []string) driver {
	d := &franzDriver{ctx: bounded(t), seeds: kgo.SeedBrokers(seeds...), acked: make(chan error, 1)}
	var err error
	d.admin, err = kadm.NewOptClient(d.seeds, kgo.MetadataMinAge(10*time.Millisecond))
	must(t, err)
	t.Cleanup(func() {
		d.admin.Close()
		_ = d.close()
	})
	return d
}

func (d *franzDriver) createTopic(topic string, partitions, retention int) error {
	_, err := d.admin.CreateTopic(d.ctx, int32(partitions), 3, map[string]*string{"retention.ms": new(strconv.Itoa(retention))}, topic)
	return err
}

func (d *franzDriver) addPartitions(topic string, total int) error {
	results, err := d.admin.UpdatePartitions(d.ctx, total, topic)
	return cmp.Or(err, results.Error())
}

func (d *franzDriver) setRetention(topic string, retention int) error {
	results, err := d.admin.AlterTopicConfigs(d.ctx, []kadm.AlterConfig{{Name: "retention.ms", Value: new(strconv.Itoa(retention))}}, topic)
	if err != nil {
		return err
	}
	return results[0].Err
}

func (d *franzDriver) describeTopic(topic string) (partitions, retention int, err error) {
	topics, err := d.admin.ListTopics(d.ctx, topic)
	configs, configsErr := d.admin.DescribeTopicConfigs(d.ctx, topic)
	if err := cmp.Or(err, configsErr); err != nil {
		return 0, 0, err
	}
	for _, c := range configs[0].Configs {
		if c.Key == "retention.ms" {
			retention, err = strconv.Atoi(c.MaybeValue())
		}
	}
	return len(topics[topic].Partitions), retention, err
}

func (d *franzDriver) listTopics() ([]string, error) {
	topics, err := d.admin.ListTopics(d.ctx)
	return topics.Names(), err
}

func (d *franzDriver) deleteTopic(topic string) error {
	_, err := d.admin.DeleteTopic(d.ctx, topic)
	return err
}

func (d *franzDriver) listGroups() ([]string, error) {
	groups, err := d.admin.ListGroups(d.ctx)
	return groups.Groups(), err
}

func (d *franzDriver) countMembers(group string) (int, error) {
	groups, err := d.admin.DescribeGroups(d.ctx, group)
	return len(groups[group].Members), err
}

func (d *franzDriver) deleteGroup(group string) error {
	_, err := d.admin.DeleteGroup(d.ctx, group)
	return err
}

func (d *franzDriver) open(r role) (err error) {
	options := append([]kgo.Opt{d.seeds, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.FetchMaxWait(pollWait)}, d.tuning...)
	if r.codec != "" {
		codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
		options = append(options, kgo.ProducerBatchCompression(codecs[slices.Index(everyCodec, r.codec)]))
	}
	if r.transactionalID != "" {
		options = append(options, kgo.TransactionalID(r.transactionalID))
	}
	switch r.protocol {
	case "share":
		options = append(options, kgo.ShareGroup(r.group), kgo.ConsumeTopics(r.topic), kgo.ShareAckCallback(d.noteAcks))
	case "consumer":
		options = append(options, kgo.ServerSideBalancer())
		fallthrough
	case "classic":
		options = append(options, kgo.ConsumerGroup(r.group), kgo.ConsumeTopics(r.topic), kgo.DisableAutoCommit(),
			kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.HeartbeatInterval(500*time.Millisecond))
	}
	if r.transactionalID == "" || r.group == "" {
		d.client, err = kgo.NewClient(options...)
	} else if d.session, err = kgo.NewGroupTransactSession(options...); err == nil {
		d.client = d.session.Client()
	}
	return err
}

func (d *franzDriver) noteAcks(_ *kgo.Client, results kgo.ShareAckResults) {
	if err := results.Error(); err != nil && len(d.acked) == 0 {
		d.acked <- err
	}
}

func (d *franzDriver) close() error {
	if d.client != nil {
		d.client.Close()
	}
	d.client, d.session = nil, nil
	return nil
}

func (d *franzDriver) send(topic string, records []clientRecord) (offsets []int64, err error) {
	sent := toFranz(topic, records)
	err = d.client.ProduceSync(d.ctx, sent...).FirstErr()
	for _, r := range sent {
		offsets = append(offsets, r.Offset)
	}
	return offsets, err
}

func (d *franzDriver) poll() ([]clientRecord, error) {
	ctx, cancel := context.WithTimeout(d.ctx, pollWait)
	defer cancel()
	fetches := d.client.PollFetches(ctx)
	if err := fetches.Err(); err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return nil, err
	}
	d.polled = fetches.Records()
	return fromFranz(d.polled), nil
}

func (d *franzDriver) save() error { return d.client.CommitUncommittedOffsets(d.ctx) }

func (d *franzDriver) settle(verdicts []string) error {
	for i, r := range d.polled {
		r.Ack(map[string]kgo.AckStatus{"accept": kgo.AckAccept, "release": kgo.AckRelease, "reject": kgo.AckReject}[verdicts[i]])
	}
	if err := d.client.FlushAcks(d.ctx); err != nil || len(d.acked) == 0 {
		return err
	}
	return <-d.acked
}

func (d *franzDriver) begin() error {
	if d.session != nil {
		return d.session.Begin()
	}
	return d.client.BeginTransaction()
}

// sendOffsets has nothing to do, because a session sends them as it commits.
func (d *franzDriver) sendOffsets() error { return nil }

func (d *franzDriver) end(commit bool) error {
	if d.session == nil {
		return d.client.EndTransaction(d.ctx, kgo.TransactionEndTry(commit))
	}
	committed, err := d.session.End(d.ctx, kgo.TransactionEndTry(commit))
	return cmp.Or(err, differ(committed, commit))
}

func toFranz(topic string, records []clientRecord) (converted []*kgo.Record) {
	for _, r := range records {
		converted = append(converted, &kgo.Record{
			Topic: topic, Partition: r.partition, Timestamp: time.UnixMilli(r.timestamp), Key: []byte(r.key), Value: []byte(r.value),
			Headers: []kgo.RecordHeader{{Key: "h", Value: []byte(r.header)}},
		})
		if r.value == "" {
			converted[len(converted)-1].Value = nil
		}
	}
	return converted
}

func fromFranz(records []*kgo.Record) (converted []clientRecord) {
	for _, r := range records {
		c := clientRecord{r.Partition, r.Offset, r.Timestamp.UnixMilli(), string(r.Key), string(r.Value), ""}
		if len(r.Headers) == 1 && r.Headers[0].Key == "h" {
			c.header = string(r.Headers[0].Value)
		}
		converted = append(converted, c)
	}
	return converted
}
