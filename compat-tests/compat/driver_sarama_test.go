package compat

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
)

type saramaDriver struct {
	seeds    []string
	admin    sarama.ClusterAdmin
	role     role
	producer sarama.SyncProducer
	group    sarama.ConsumerGroup
	running  sync.WaitGroup // the group's loop
	session  atomic.Pointer[sarama.ConsumerGroupSession]
	messages chan *sarama.ConsumerMessage
	unsaved  map[int32]*sarama.ConsumerMessage // the last one polled from each partition
}

func saramaConfig() *sarama.Config {
	c := sarama.NewConfig()
	c.Version = sarama.MaxVersion
	c.Net.MaxOpenRequests = 1 // as its idempotence demands
	c.Producer.Idempotent, c.Producer.RequiredAcks, c.Producer.Return.Successes = true, sarama.WaitForAll, true
	c.Producer.Partitioner = sarama.NewManualPartitioner
	c.Consumer.IsolationLevel, c.Consumer.Return.Errors = sarama.ReadCommitted, true
	c.Consumer.Offsets.Initial, c.Consumer.Offsets.AutoCommit.Enable = sarama.OffsetOldest, false
	c.Consumer.Group.Heartbeat.Interval = 500 * time.Millisecond
	return c
}

func startSarama(t *testing.T, seeds []string) driver {
	admin, err := sarama.NewClusterAdmin(seeds, saramaConfig())
	must(t, err)
	d := &saramaDriver{seeds: seeds, admin: admin}
	t.Cleanup(func() {
		admin.Close()
		_ = d.close() // a fenced producer may complain
	})
	return d
}

func (d *saramaDriver) createTopic(topic string, partitions, retention int) error {
	return d.admin.CreateTopic(topic, &sarama.TopicDetail{
		NumPartitions: int32(partitions), ReplicationFactor: 3, ConfigEntries: map[string]*string{"retention.ms": new(strconv.Itoa(retention))},
	}, false)
}

func (d *saramaDriver) addPartitions(topic string, total int) error {
	return d.admin.CreatePartitions(topic, int32(total), nil, false)
}

func (d *saramaDriver) setRetention(topic string, retention int) error {
	return d.admin.IncrementalAlterConfig(sarama.TopicResource, topic, map[string]sarama.IncrementalAlterConfigsEntry{
		"retention.ms": {Operation: sarama.IncrementalAlterConfigsOperationSet, Value: new(strconv.Itoa(retention))},
	}, false)
}

func (d *saramaDriver) describeTopic(topic string) (partitions, retention int, err error) {
	topics, err := d.admin.ListTopics()
	value := topics[topic].ConfigEntries["retention.ms"]
	if value == nil {
		return 0, 0, errors.Join(err, errors.New("no retention is set"))
	}
	retention, err = strconv.Atoi(*value)
	return int(topics[topic].NumPartitions), retention, err
}

func (d *saramaDriver) listTopics() ([]string, error) {
	topics, err := d.admin.ListTopics()
	return slices.Collect(maps.Keys(topics)), err
}

func (d *saramaDriver) deleteTopic(topic string) error { return d.admin.DeleteTopic(topic) }

func (d *saramaDriver) listGroups() ([]string, error) {
	groups, err := d.admin.ListConsumerGroups()
	return slices.Collect(maps.Keys(groups)), err
}

func (d *saramaDriver) countMembers(group string) (int, error) {
	groups, err := d.admin.DescribeConsumerGroups([]string{group})
	if err != nil {
		return 0, err
	}
	return len(groups[0].Members), nil
}

func (d *saramaDriver) deleteGroup(group string) error { return d.admin.DeleteConsumerGroup(group) }

func (d *saramaDriver) open(r role) (err error) {
	d.role = r
	if r.codec != "" {
		c := saramaConfig()
		c.Producer.Compression, c.Producer.Transaction.ID = sarama.CompressionCodec(slices.Index(everyCodec, r.codec)), r.transactionalID
		if d.producer, err = sarama.NewSyncProducer(d.seeds, c); err != nil {
			return err
		}
	}
	if r.group == "" {
		return nil
	}
	group, err := sarama.NewConsumerGroup(d.seeds, r.group, saramaConfig())
	if err != nil {
		return err
	}
	d.group, d.messages, d.unsaved = group, make(chan *sarama.ConsumerMessage), map[int32]*sarama.ConsumerMessage{}
	d.running.Go(func() {
		for err := error(nil); err == nil; { // it returns at each rebalance
			err = group.Consume(context.Background(), []string{r.topic}, d)
		}
	})
	return nil
}

func (d *saramaDriver) Setup(session sarama.ConsumerGroupSession) error {
	d.session.Store(&session)
	return nil
}

func (d *saramaDriver) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (d *saramaDriver) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		select {
		case d.messages <- m:
		case <-session.Context().Done():
		}
	}
	return nil
}

func (d *saramaDriver) close() (err error) {
	if d.group != nil {
		err = d.group.Close()
		d.running.Wait()
	}
	if d.producer != nil {
		err = errors.Join(err, d.producer.Close())
	}
	d.group, d.producer = nil, nil
	return err
}

func (d *saramaDriver) send(topic string, records []clientRecord) (offsets []int64, err error) {
	var messages []*sarama.ProducerMessage
	for _, r := range records {
		messages = append(messages, &sarama.ProducerMessage{
			Topic: topic, Partition: r.partition, Timestamp: time.UnixMilli(r.timestamp), Key: sarama.StringEncoder(r.key), Value: sarama.StringEncoder(r.value),
			Headers: []sarama.RecordHeader{{Key: []byte("h"), Value: []byte(r.header)}},
		})
	}
	err = d.producer.SendMessages(messages)
	for _, m := range messages {
		offsets = append(offsets, m.Offset)
	}
	return offsets, err
}

func (d *saramaDriver) poll() (records []clientRecord, err error) {
	for timeout := time.After(pollWait); ; {
		select {
		case m := <-d.messages:
			d.unsaved[m.Partition] = m
			records = append(records, clientRecord{m.Partition, m.Offset, m.Timestamp.UnixMilli(), string(m.Key), string(m.Value), string(m.Headers[0].Value)})
		case err := <-d.group.Errors():
			return nil, err
		case <-timeout:
			return records, nil
		}
	}
}

// save leaves a failure for the next poll to report.
func (d *saramaDriver) save() error {
	session := *d.session.Load()
	for _, m := range d.unsaved {
		session.MarkMessage(m, "")
	}
	clear(d.unsaved)
	session.Commit()
	return nil
}

func (d *saramaDriver) settle([]string) error { return errors.ErrUnsupported }

func (d *saramaDriver) begin() error { return d.producer.BeginTxn() }

func (d *saramaDriver) sendOffsets() (err error) {
	for _, m := range d.unsaved {
		err = errors.Join(err, d.producer.AddMessageToTxn(m, d.role.group, nil))
	}
	return err
}

func (d *saramaDriver) end(commit bool) error {
	if commit {
		return d.producer.CommitTxn()
	}
	return d.producer.AbortTxn()
}
