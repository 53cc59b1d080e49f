package compat

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
)

type kafkaGoDriver struct {
	ctx     context.Context
	seeds   []string
	admin   *kafka.Client
	writer  *kafka.Writer
	reader  *kafka.Reader
	unsaved []kafka.Message
}

func startKafkaGo(t *testing.T, seeds []string) driver {
	transport := &kafka.Transport{MetadataTTL: 200 * time.Millisecond}
	d := &kafkaGoDriver{ctx: bounded(t), seeds: seeds, admin: &kafka.Client{Addr: kafka.TCP(seeds...), Transport: transport}}
	t.Cleanup(func() {
		must(t, d.close())
		transport.CloseIdleConnections()
	})
	return d
}

func (d *kafkaGoDriver) createTopic(topic string, partitions, retention int) error {
	resp, err := d.admin.CreateTopics(d.ctx, &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{{
		Topic: topic, NumPartitions: partitions, ReplicationFactor: 3,
		ConfigEntries: []kafka.ConfigEntry{{ConfigName: "retention.ms", ConfigValue: strconv.Itoa(retention)}},
	}}})
	if err != nil {
		return err
	}
	return resp.Errors[topic]
}

func (d *kafkaGoDriver) addPartitions(topic string, total int) error {
	resp, err := d.admin.CreatePartitions(d.ctx, &kafka.CreatePartitionsRequest{Topics: []kafka.TopicPartitionsConfig{{Name: topic, Count: int32(total)}}})
	if err != nil {
		return err
	}
	return resp.Errors[topic]
}

func (d *kafkaGoDriver) setRetention(topic string, retention int) error {
	resp, err := d.admin.IncrementalAlterConfigs(d.ctx, &kafka.IncrementalAlterConfigsRequest{Resources: []kafka.IncrementalAlterConfigsRequestResource{{
		ResourceType: kafka.ResourceTypeTopic, ResourceName: topic,
		Configs: []kafka.IncrementalAlterConfigsRequestConfig{{Name: "retention.ms", Value: strconv.Itoa(retention)}},
	}}})
	if err != nil {
		return err
	}
	return resp.Resources[0].Error
}

func (d *kafkaGoDriver) describeTopic(topic string) (partitions, retention int, err error) {
	metadata, err := d.admin.Metadata(d.ctx, &kafka.MetadataRequest{Topics: []string{topic}})
	if err != nil {
		return 0, 0, err
	}
	configs, err := d.admin.DescribeConfigs(d.ctx, &kafka.DescribeConfigsRequest{Resources: []kafka.DescribeConfigRequestResource{{
		ResourceType: kafka.ResourceTypeTopic, ResourceName: topic, ConfigNames: []string{"retention.ms"},
	}}})
	if err != nil {
		return 0, 0, err
	}
	for _, entry := range configs.Resources[0].ConfigEntries {
		retention, err = strconv.Atoi(entry.ConfigValue)
	}
	return len(metadata.Topics[0].Partitions), retention, err
}

func (d *kafkaGoDriver) listTopics() (names []string, err error) {
	resp, err := d.admin.Metadata(d.ctx, &kafka.MetadataRequest{})
	if err != nil {
		return nil, err
	}
	for _, topic := range resp.Topics {
		names = append(names, topic.Name)
	}
	return names, nil
}

func (d *kafkaGoDriver) deleteTopic(topic string) error {
	resp, err := d.admin.DeleteTopics(d.ctx, &kafka.DeleteTopicsRequest{Topics: []string{topic}})
	if err != nil {
		return err
	}
	return resp.Errors[topic]
}

func (d *kafkaGoDriver) listGroups() (names []string, err error) {
	resp, err := d.admin.ListGroups(d.ctx, &kafka.ListGroupsRequest{})
	if err != nil {
		return nil, err
	}
	for _, group := range resp.Groups {
		names = append(names, group.GroupID)
	}
	return names, resp.Error
}

func (d *kafkaGoDriver) countMembers(group string) (int, error) {
	resp, err := d.admin.DescribeGroups(d.ctx, &kafka.DescribeGroupsRequest{GroupIDs: []string{group}})
	if err != nil {
		return 0, err
	}
	return len(resp.Groups[0].Members), resp.Groups[0].Error
}

func (d *kafkaGoDriver) deleteGroup(group string) error {
	resp, err := d.admin.DeleteGroups(d.ctx, &kafka.DeleteGroupsRequest{GroupIDs: []string{group}})
	if err != nil {
		return err
	}
	return resp.Errors[group]
}

func (d *kafkaGoDriver) open(r role) error {
	if r.codec != "" {
		d.writer = &kafka.Writer{
			Addr: d.admin.Addr, Transport: &kafka.Transport{}, RequiredAcks: kafka.RequireAll, BatchTimeout: 10 * time.Millisecond,
			Compression: kafka.Compression(slices.Index(everyCodec, r.codec)),
			Balancer:    kafka.BalancerFunc(func(m kafka.Message, _ ...int) int { return m.Partition }),
			Completion: func(messages []kafka.Message, _ error) {
				for _, m := range messages {
					*m.WriterData.(*int64) = m.Offset
				}
			},
		}
	}
	if r.group != "" {
		d.reader = kafka.NewReader(kafka.ReaderConfig{
			Brokers: d.seeds, GroupID: r.group, Topic: r.topic, MaxWait: time.Second, HeartbeatInterval: 500 * time.Millisecond,
		})
	}
	return nil
}

func (d *kafkaGoDriver) close() (err error) {
	if d.writer != nil {
		err = d.writer.Close()
		d.writer.Transport.(*kafka.Transport).CloseIdleConnections()
	}
	if d.reader != nil {
		err = errors.Join(err, d.reader.Close())
	}
	d.writer, d.reader = nil, nil
	return err
}

func (d *kafkaGoDriver) send(topic string, records []clientRecord) ([]int64, error) {
	offsets := make([]int64, len(records))
	var messages []kafka.Message
	for i, r := range records {
		messages = append(messages, kafka.Message{
			Topic: topic, Partition: int(r.partition), Time: time.UnixMilli(r.timestamp), Key: []byte(r.key), Value: []byte(r.value),
			Headers: []kafka.Header{{Key: "h", Value: []byte(r.header)}}, WriterData: &offsets[i],
		})
	}
	return offsets, d.writer.WriteMessages(d.ctx, messages...)
}

func (d *kafkaGoDriver) poll() (records []clientRecord, err error) {
	ctx, cancel := context.WithTimeout(d.ctx, pollWait)
	defer cancel()
	for {
		m, err := d.reader.FetchMessage(ctx)
		if errors.Is(err, context.DeadlineExceeded) {
			return records, nil
		} else if err != nil {
			return nil, err
		}
		d.unsaved = append(d.unsaved, m)
		records = append(records, clientRecord{int32(m.Partition), m.Offset, m.Time.UnixMilli(), string(m.Key), string(m.Value), string(m.Headers[0].Value)})
	}
}

func (d *kafkaGoDriver) save() error {
	defer func() { d.unsaved = nil }()
	return d.reader.CommitMessages(d.ctx, d.unsaved...)
}

func (d *kafkaGoDriver) settle([]string) error { return errors.ErrUnsupported }
func (d *kafkaGoDriver) begin() error          { return errors.ErrUnsupported }
func (d *kafkaGoDriver) sendOffsets() error    { return errors.ErrUnsupported }
func (d *kafkaGoDriver) end(bool) error        { return errors.ErrUnsupported }
