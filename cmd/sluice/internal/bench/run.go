package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// patience is how long the cluster may keep the generator waiting.
const patience = time.Minute

func (o *options) client(opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(slices.Concat(o.connect, opts),
		kgo.ClientID("sluice-bench"),
		kgo.DisableClientMetrics(),
		// The topic is new, so its leaders are still spreading through the cluster.
		kgo.MetadataMinAge(50*time.Millisecond),
	)...)
}

func run(ctx context.Context, o *options) (r result, err error) {
	t, err := createTopic(ctx, o)
	if err != nil {
		return result{}, err
	}
	defer func() { err = errors.Join(err, t.remove(ctx)) }()
	if _, err := t.records(ctx); err != nil {
		return result{}, err
	}
	r, err = write(ctx, o, t.name)
	if err != nil {
		return result{}, err
	}
	written := r.TotalBytes / int64(o.recordBytes)
	if err := t.expect(ctx, written); err != nil {
		return result{}, err
	}
	if o.mode == modeConsume {
		elapsed, err := consume(ctx, o, t.name, written)
		if err != nil {
			return result{}, err
		}
		r.setRate(written, elapsed)
	}
	return r, nil
}

// write warms up, and then measures.
func write(ctx context.Context, o *options, topic string) (result, error) {
	values := randomValues(o.recordBytes)
	producers := make([]*producer, o.producers)
	for i := range producers {
		p, err := newProducer(o, topic, values, i)
		if err != nil {
			return result{}, err
		}
		defer p.client.Close()
		producers[i] = p
	}

	var warm int64
	if o.warmup > 0 {
		var err error
		if warm, err = phase(ctx, o, producers, o.warmup); err != nil {
			return result{}, fmt.Errorf("warming up: %w", err)
		}
	}
	start := time.Now()
	total, err := phase(ctx, o, producers, o.duration)
	if err != nil {
		return result{}, err
	}
	r := result{Mode: o.mode, Partitions: o.partitions, RecordBytes: o.recordBytes, TotalBytes: total * int64(o.recordBytes)}
	r.setRate(total-warm, time.Since(start))
	if o.mode == modeLatency {
		slices.Sort(producers[0].latencies)
		r.Latency = summarize(producers[0].latencies)
	}
	return r, nil
}

// phase runs the producers for a while, waits for every acknowledgement, and
// returns how many there have been since the producers were made.
func phase(ctx context.Context, o *options, producers []*producer, d time.Duration) (int64, error) {
	until := time.Now().Add(d)
	ctx, cancel := context.WithDeadlineCause(ctx, until.Add(patience),
		fmt.Errorf("records were still unacknowledged %s after the run's end", patience))
	defer cancel()
	limit := o.maxBytes / int64(o.recordBytes) / int64(len(producers))
	group, ctx := errgroup.WithContext(ctx)
	for _, p := range producers {
		send := p.flood
		if o.mode == modeLatency {
			send = p.trickle
		}
		group.Go(func() error { return send(ctx, until, limit) })
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	var acked int64
	for _, p := range producers {
		acked += p.acked
	}
	return acked, nil
}
