package faults

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/compat-tests/faults/history"
)

// consumeInShareGroup starts members that each last a few seconds, and release
// some records once. To the checker the group is a subscription.
func (r *run) consumeInShareGroup(group string, logs []history.Log, members int) {
	r.await("share group "+group, func(ctx context.Context) error {
		client := r.newKafka()
		defer client.Close()
		resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group}
		for name, value := range map[string]string{
			"share.auto.offset.reset": "earliest", "share.isolation.level": "read_committed",
			"share.delivery.count.limit": "10", "share.record.lock.duration.ms": "15000",
		} {
			resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Value: &value})
		}
		// Each gateway is told, so that none starts the group by what it knew before.
		for _, gateway := range client.SeedBrokers() {
			resp, err := (&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}).RequestWith(ctx, gateway)
			if err != nil {
				return err
			}
			if err := kerr.ErrorForCode(resp.Resources[0].ErrorCode); err != nil {
				return err
			}
		}
		return nil
	})
	r.expectReads(group, logs)
	for range members {
		r.readers.every(pace, func(ctx context.Context) { r.shareMember(ctx, group, logs[0].Topic) })
	}
}

func (r *run) shareMember(ctx context.Context, group, topic string) {
	var failed sync.Map // the partitions in which an acknowledgement has
	subscribed := r.history.Now()
	client := r.newKafka(kgo.WithContext(r.readers.ctx), kgo.ShareGroup(group), kgo.ConsumeTopics(topic), kgo.ShareAckCallback(func(_ *kgo.Client, results kgo.ShareAckResults) {
		for _, result := range results {
			if result.Err != nil {
				failed.Store(result.Partition, true)
			}
		}
	}))
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, 4*time.Second+rand.N(6*time.Second))
	defer cancel()
	for sleep(ctx, 2*pace) {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil && !errors.Is(err, ctx.Err()) {
			r.logf("%s: %v", group, err)
		}
		var accepted []*history.Delivery
		for record := range fetches.RecordsAll() {
			log, seen := fromKafka(record)
			d := &history.Delivery{Log: log, Subscription: group, Record: seen, Subscribed: subscribed}
			r.history.With(func(h *history.History) { h.Deliveries = append(h.Deliveries, d) })
			if record.DeliveryCount() == 1 && rand.N(10) == 0 {
				record.Ack(kgo.AckRelease)
			} else {
				record.Ack(kgo.AckAccept)
				accepted = append(accepted, d)
			}
		}
		if client.FlushAcks(ctx) != nil {
			return
		}
		r.history.With(func(*history.History) {
			for _, d := range accepted {
				if _, unsure := failed.Load(d.Log.Partition); !unsure {
					d.Acked = r.history.Now()
				}
			}
		})
		failed.Clear()
	}
}
