package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/compat-tests/harness"
)

// backlog times live writes alone, and then while a consumer reads the bucket as fast as it can.
// That consumer and MinIO stand for other machines, so they get only the cores that are left over.
func (c *cold) backlog(ctx context.Context) error {
	if err := errors.Join(c.restart(ctx), yieldCores(c.minio.Nodes[0].Pid())); err != nil {
		return err
	}
	topic, err := createTopic(ctx, c.node, 1)
	if err != nil {
		return err
	}
	alone, err := c.liveWrites(ctx, topic)
	if err != nil {
		return err
	}
	c.recordOf(undisturbed, tailLatency, alone)
	err = c.liveWritesBeside(ctx, topic, plainDownload, func(ctx context.Context) error {
		_, err := c.download(ctx, http.DefaultClient)
		return err
	})
	if err == nil {
		err = c.liveWritesBeside(ctx, topic, sluice, c.drainElsewhere)
	}
	if err != nil {
		return err
	}
	fetched, err := c.node.Metric(ctx, "sluice_offload_downloaded_bytes_total")
	if err == nil {
		c.record(drainRate, fetched/1e6/c.duration.Seconds())
	}
	return err
}

func (c *cold) liveWritesBeside(ctx context.Context, topic string, as system, load func(context.Context) error) error {
	loading, stop := context.WithCancel(ctx)
	ended := make(chan error)
	go func() {
		var err error
		for err == nil {
			err = load(loading)
		}
		ended <- err
	}()
	p99, err := c.liveWrites(ctx, topic)
	stop()
	if loadErr := <-ended; err != nil || !errors.Is(loadErr, context.Canceled) {
		return errors.Join(err, loadErr)
	}
	c.recordOf(as, tailLatency, p99)
	return nil
}

// drainElsewhere reads the backlog in a process of its own, so that the timing
// producer waits for neither its garbage collector nor its goroutines.
func (c *cold) drainElsewhere(ctx context.Context) error {
	bin, err := harness.Binary()
	if err != nil {
		return err
	}
	cmd := harness.Command(ctx, bin, "consume", c.topic, "--admin-url", "http://"+c.node.HTTPAddr, "--from", "earliest", "--count", fmt.Sprint(c.records))
	if err = cmd.Start(); err == nil {
		err = errors.Join(yieldCores(cmd.Process.Pid), cmd.Wait())
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

func (c *cold) liveWrites(ctx context.Context, topic string) (float64, error) {
	return liveWrites(ctx, c.duration, c.value, kgo.SeedBrokers(c.node.KafkaAddr), kgo.DefaultProduceTopic(topic))
}
