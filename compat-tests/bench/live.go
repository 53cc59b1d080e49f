package main

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Live writes are a record each liveInterval, each sent at once.
const liveInterval = time.Millisecond

// liveWrites returns the 99th percentile, in ms, of the time from when a record is sent to its ack.
func liveWrites(ctx context.Context, span time.Duration, value func(int) []byte, to ...kgo.Opt) (float64, error) {
	client, err := kgo.NewClient(append(to, kgo.DisableClientMetrics(), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0))...)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	if err := client.ProduceSync(ctx, &kgo.Record{Value: value(0)}).FirstErr(); err != nil {
		return 0, err
	}
	took := make([]time.Duration, max(span/liveInterval, 1))
	var failure error // promises are called one at a time
	began := time.Now()
	for i := range took {
		time.Sleep(time.Until(began.Add(time.Duration(i) * liveInterval)))
		sent := time.Now()
		client.Produce(ctx, &kgo.Record{Value: value(i)}, func(_ *kgo.Record, err error) {
			if took[i] = time.Since(sent); err != nil {
				failure = err
			}
		})
	}
	if err := client.Flush(ctx); err != nil {
		return 0, err
	}
	slices.Sort(took)
	return took[len(took)*99/100].Seconds() * 1e3, failure
}
