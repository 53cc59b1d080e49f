package compat

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/compat-tests/harness"
)

// A connector returns an application's driver, set to use a cluster.
type connector func(*harness.Cluster) driver

func (m *migration) franz(c *harness.Cluster) driver { return eagerFranz(m.Context(), c) }

// eagerFranz retries within a moment, where the defaults wait for seconds.
func eagerFranz(ctx context.Context, c *harness.Cluster) driver {
	return &franzDriver{ctx: ctx, seeds: kgo.SeedBrokers(c.KafkaAddrs()...), tuning: []kgo.Opt{
		kgo.MetadataMinAge(200 * time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 200 * time.Millisecond }),
	}}
}

// java starts a JVM, which makes a new client whenever it is opened.
func (m *migration) java(classpath string) connector {
	d := startDriver(m.T, harness.JavaTool(m.Context(), classpath, "Driver", bootstrapServers(m.kafka)))
	return func(c *harness.Cluster) driver {
		must(m.T, d.tell("seeds", bootstrapServers(c)))
		return d
	}
}

// A plainProducer is not idempotent and never retries, so a duplicate of its records is a server's doing.
type plainProducer struct {
	driver
	seeds    []string
	producer sarama.SyncProducer
}

func plainly(c *harness.Cluster) driver { return &plainProducer{seeds: c.KafkaAddrs()} }

func (p *plainProducer) open(role) (err error) {
	config := sarama.NewConfig()
	config.Version, config.Producer.Partitioner = sarama.V3_6_0_0, sarama.NewManualPartitioner
	config.Producer.RequiredAcks, config.Producer.Retry.Max, config.Producer.Return.Successes = sarama.WaitForAll, 0, true
	p.producer, err = sarama.NewSyncProducer(p.seeds, config)
	return err
}

func (p *plainProducer) close() error { return p.producer.Close() }

func (p *plainProducer) send(topic string, records []clientRecord) (offsets []int64, err error) {
	var messages []*sarama.ProducerMessage
	for _, r := range records {
		messages = append(messages, &sarama.ProducerMessage{
			Topic: topic, Partition: r.partition, Timestamp: time.UnixMilli(r.timestamp), Key: sarama.StringEncoder(r.key), Value: sarama.StringEncoder(r.value),
			Headers: []sarama.RecordHeader{{Key: []byte("h"), Value: []byte(r.header)}},
		})
	}
	err = p.producer.SendMessages(messages)
	for _, sent := range messages {
		offsets = append(offsets, sent.Offset)
	}
	return offsets, err
}

// keepDoing repeats a step of an open driver. The stop waits for one that succeeds, and closes the driver.
func (m *migration) keepDoing(name string, d driver, step func() error) (stop func()) {
	var stopping atomic.Bool
	var last atomic.Pointer[error]
	done := make(chan struct{})
	go func() {
		defer close(done)
		for tick := time.Tick(100 * time.Millisecond); m.Context().Err() == nil; <-tick {
			if err := step(); err != nil {
				last.Store(&err)
			} else if stopping.Load() {
				break
			}
		}
		if err := d.close(); err != nil && m.Context().Err() == nil {
			m.Errorf("closing %s: %v", name, err)
		}
	}()
	m.Cleanup(func() {
		if <-done; m.Failed() && last.Load() != nil {
			m.Logf("the last error of %s: %v", name, *last.Load())
		}
	})
	return func() {
		m.Helper()
		stopping.Store(true)
		select {
		case <-done:
		case <-bounded(m.T).Done():
			m.Fatalf("%s does not stop", name)
		}
	}
}

// A writer is an application that sends to some topics. With a transactional id it aborts every third round.
type writer struct {
	name    string
	connect connector
	role    role
	shapes  []shape
	// mayFail is false of a producer that retries, from which no fault or move is an excuse for an error.
	mayFail bool

	rounds int
	acked  atomic.Int64 // rounds
	stop   func()
}

// round sends so many records to each topic.
func (w *writer) round(r *receipts, d driver, count int) (err error) {
	w.rounds++
	transactional := w.role.transactionalID != ""
	commit := !transactional || w.rounds%3 != 0
	if transactional {
		err = d.begin()
	}
	var records []clientRecord
	var offsets []int64
	for i := 0; err == nil && i < len(w.shapes); i++ {
		var told []int64
		some := r.draft(w.shapes[i], count)
		told, err = d.send(w.shapes[i].topic, some)
		records, offsets = append(records, some...), append(offsets, told...)
	}
	if commit = commit && (err == nil || !transactional); !commit {
		r.settle(records, nil, fateAborted)
	}
	if transactional && err == nil {
		err = d.end(commit)
	}
	switch {
	case err != nil && transactional: // its successor ends what it has left open
		return errors.Join(err, d.close(), d.open(w.role))
	case err == nil && commit:
		r.settle(records, offsets, fateAcknowledged)
		w.acked.Add(1)
	}
	return err
}

// write sends some rounds, and stops.
func (m *migration) write(side *harness.Cluster, r role, rounds, count int, shapes ...shape) {
	m.Helper()
	w, d := writer{role: r, shapes: shapes}, eagerFranz(bounded(m.T), side)
	must(m.T, d.open(r))
	defer func() { _ = d.close() }()
	for range rounds {
		must(m.T, w.round(m.receipts, d, count))
	}
}

func (m *migration) startWriter(w *writer, side *harness.Cluster) {
	m.Helper()
	d := w.connect(side)
	must(m.T, d.open(w.role))
	w.stop = m.keepDoing(w.name, d, func() error {
		err := w.round(m.receipts, d, 6)
		if err != nil && !w.mayFail && m.Context().Err() == nil {
			m.Errorf("%s: %v", w.name, err)
		}
		return err
	})
}

// awaitAcks waits until each writer has been acknowledged for records that it has yet to send.
func (m *migration) awaitAcks(writers ...*writer) {
	m.Helper()
	var want []int64
	for _, w := range writers {
		want = append(want, w.acked.Load()+3)
	}
	for i, w := range writers {
		began := time.Now()
		waitUntil(m.T, w.name+" is acknowledged", func(context.Context) error {
			return differ(w.acked.Load() >= want[i], true)
		})
		if waited := time.Since(began); waited > 5*time.Second {
			m.mark("%s is acknowledged, after %.0f s", w.name, waited.Seconds())
		}
	}
}

// readers are the members of a group, which commit after each poll.
type readers struct {
	role    role
	members []connector

	side  *harness.Cluster
	stops []func()

	mu        sync.Mutex
	read      map[string]clientRecord // by mu; since the group last started
	committed map[string]bool         // by mu; before that
	again     []string                // by mu; those of committed that were read since
}

func (m *migration) startReaders(g *readers, side *harness.Cluster) {
	m.Helper()
	g.side, g.stops, g.read = side, nil, map[string]clientRecord{}
	for _, connect := range g.members {
		d := connect(side)
		must(m.T, d.open(g.role))
		g.stops = append(g.stops, m.keepDoing("a member of "+g.role.group, d, func() error {
			records, err := d.poll()
			g.mu.Lock()
			for _, r := range records {
				if g.read[r.header] = r; g.committed[r.header] {
					g.again = append(g.again, r.header)
				}
			}
			g.mu.Unlock()
			return errors.Join(err, d.save())
		}))
	}
}

// awaitReads waits until a group has committed all that has been acknowledged so far.
func (m *migration) awaitReads(g *readers) {
	m.Helper()
	sent := m.receipts.of(g.role.topic)
	waitUntil(m.T, g.role.group+" has read all of "+g.role.topic, func(ctx context.Context) error {
		commits, err := m.admin(g.side).FetchOffsets(ctx, g.role.group)
		g.mu.Lock()
		defer g.mu.Unlock()
		for id, want := range sent {
			r, read := g.read[id]
			switch commit, _ := commits.Lookup(g.role.topic, r.partition); {
			case read && want.fate == fateAborted:
				return fmt.Errorf("%w: it has read %s, which was aborted", errHopeless, id)
			case want.fate == fateAcknowledged && !g.committed[id] && (!read || commit.At <= r.offset):
				return errors.Join(err, fmt.Errorf("not %s, at offset %d of partition %d", id, want.offset, want.partition))
			}
		}
		return nil
	})
}

// stopReaders fails the test if the group has read what it had committed before it last started.
func (m *migration) stopReaders(g *readers) {
	m.Helper()
	for _, stop := range g.stops {
		stop()
	}
	if len(g.again) > 0 {
		m.Fatalf("%s did not go on from its commit, and read %d records again: %.200s", g.role.group, len(g.again), strings.Join(g.again, " "))
	}
	if g.committed == nil {
		g.committed = map[string]bool{}
	}
	waitUntil(m.T, g.role.group+" has commits", func(ctx context.Context) error {
		commits, err := m.admin(g.side).FetchOffsets(ctx, g.role.group)
		for id, r := range g.read {
			if commit, _ := commits.Lookup(g.role.topic, r.partition); r.offset < commit.At {
				g.committed[id] = true
			}
		}
		return errors.Join(err, commits.Error())
	})
}
