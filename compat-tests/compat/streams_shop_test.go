package compat

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/compat-tests/harness"
)

// A shop sends orders and their payments to the Totals application, and watches what it commits.
type shop struct {
	t       *testing.T
	brokers *harness.Cluster
	app     *harness.Node
	opened  time.Time
	sent    atomic.Int64 // payments
	totals  atomic.Int64 // committed records in "totals"
	close   func() int   // pays what is unpaid, stops, and returns the number of orders
}

const (
	unpaidOrders   = 300  // payments trail orders, so that a join's halves lie on both sides of each fault
	longestBacklog = 1000 // so that a slow machine is not given more work for being slow
)

func (s *shop) order(n int) (id, customer string, amount int, at time.Time) {
	return fmt.Sprint("order", n), fmt.Sprint("customer", n*7%23), 1 + n*31%97, s.opened.Add(time.Duration(n) * 50 * time.Millisecond)
}

func openShop(t *testing.T, brokers *harness.Cluster, app *harness.Node) *shop {
	// Event time runs faster than the clock, and must not get ahead of it.
	s := &shop{t: t, brokers: brokers, app: app, opened: time.Now().Add(-3 * time.Hour).Truncate(time.Minute)}
	producer := goClient(t, brokers)
	var failure atomic.Pointer[error]
	send := func(topic, key, value string, at time.Time) {
		producer.Produce(t.Context(), &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value), Timestamp: at}, func(_ *kgo.Record, err error) {
			if err != nil {
				failure.Store(&err)
			}
		})
	}
	pay := func() {
		id, _, amount, at := s.order(int(s.sent.Add(1) - 1))
		send("payments", id, strconv.Itoa(amount), at.Add(time.Second))
	}

	open, stop := context.WithCancel(t.Context())
	var feeder, watcher sync.WaitGroup
	orders := 0 // the feeder's, until it ends
	feeder.Go(func() {
		for tick := time.Tick(10 * time.Millisecond); open.Err() == nil; <-tick {
			if s.sent.Load()-s.totals.Load() >= longestBacklog {
				continue
			}
			id, customer, _, at := s.order(orders)
			send("orders", id, customer, at)
			if orders++; orders > unpaidOrders {
				pay()
			}
		}
		for s.sent.Load() < int64(orders) {
			pay()
		}
	})
	s.close = func() int {
		stop()
		feeder.Wait()
		noError(t, producer.Flush(bounded(t)))
		if err := failure.Load(); err != nil {
			t.Fatal(*err)
		}
		return orders
	}

	reader := goClient(t, brokers, kgo.ConsumeTopics("totals"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	watcher.Go(func() {
		for t.Context().Err() == nil {
			s.totals.Add(int64(reader.PollFetches(t.Context()).NumRecords()))
		}
	})
	t.Cleanup(func() { feeder.Wait(); watcher.Wait() })
	return s
}

// awaitProgress waits until the totals take in payments that are not yet sent.
func (s *shop) awaitProgress(after string) {
	s.t.Helper()
	began, want := time.Now(), s.sent.Load()+100
	waitUntil(s.t, "totals are committed after "+after, func(context.Context) error { return s.counted(want) })
	s.t.Logf("%d totals, %.1f s after %s", want, time.Since(began).Seconds(), after)
}

func (s *shop) counted(want int64) error {
	if !s.app.Running() {
		return fmt.Errorf("%w: the application has exited", errHopeless)
	}
	if got := s.totals.Load(); got < want {
		return fmt.Errorf("%d of %d are", got, want)
	}
	return nil
}

// audit compares all that the application committed with what the orders add up to.
func (s *shop) audit(orders int) {
	t := s.t
	wantPaid, wantCounts, wantTotals := map[string]string{}, map[string]int{}, map[string]int{}
	for n := range orders {
		id, customer, amount, at := s.order(n)
		wantPaid[id] = fmt.Sprint(customer, " ", amount)
		// A joined record has the later time of its two.
		wantCounts[fmt.Sprint(customer, "@", at.Add(time.Second).Truncate(time.Minute).UnixMilli())]++
		wantTotals[customer] += amount
	}
	committed := func(topic string) []*kgo.Record {
		records := readToEnd(t, s.brokers, topic, kgo.ReadCommitted())
		if len(records) != orders {
			t.Errorf("%s has %d committed records for %d orders", topic, len(records), orders)
		}
		return records
	}

	for _, r := range committed("paid") {
		if want := wantPaid[string(r.Key)]; string(r.Value) != want {
			t.Fatalf("paid has %s: %q at %d/%d, want %q", r.Key, r.Value, r.Partition, r.Offset, want)
		}
		delete(wantPaid, string(r.Key))
	}
	counts := map[string]int{}
	for _, r := range committed("counts") {
		counts[string(r.Key)]++
		if want := counts[string(r.Key)]; string(r.Value) != strconv.Itoa(want) {
			t.Fatalf("counts has %s: %s at %d/%d, where %d is due", r.Key, r.Value, r.Partition, r.Offset, want)
		}
	}
	totals := map[string]int{}
	for _, r := range committed("totals") {
		total, err := strconv.Atoi(string(r.Value))
		noError(t, err)
		totals[string(r.Key)] = total
	}
	if !maps.Equal(counts, wantCounts) || !maps.Equal(totals, wantTotals) {
		t.Errorf("counts are %v, want %v\ntotals are %v, want %v", counts, wantCounts, totals, wantTotals)
	}
	if seen := s.totals.Load(); seen != int64(orders) {
		t.Errorf("a reader that followed the totals through the faults saw %d for %d orders", seen, orders)
	}

	aborted := len(readToEnd(t, s.brokers, "counts", kgo.ReadUncommitted())) - orders
	t.Logf("%d orders in %d windows; %d aborted counts", orders, len(wantCounts), aborted)
	if aborted <= 0 {
		t.Error("no count was aborted, so the faults missed every transaction")
	}
}
