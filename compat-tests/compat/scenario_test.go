package compat

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"sluice/compat-tests/harness"
	"sluice/compat-tests/support"
)

// An ability is something that not every client has.
type ability int

const (
	consumerProtocol ability = 1 << iota
	shareGroups
	transactions
	groupDeletion
)

// A kafkaClient is a library at one version.
type kafkaClient struct {
	name, version string
	codecs        []string // a prefix of everyCodec
	can           ability
	start         func(t *testing.T, seeds []string) driver
}

// run takes the client through each scenario that it is able to play, against three nodes.
func (c kafkaClient) run(t *testing.T) {
	seeds := kafkaSeeds(t, harness.RunServe(t, 3, "--auto-create-topics=false"))
	witness, err := kgo.NewClient(kgo.SeedBrokers(seeds...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.MetadataMinAge(10*time.Millisecond), kgo.ProducerBatchCompression(kgo.GzipCompression()))
	must(t, err)
	defer witness.Close()

	row := []string{c.name, c.version}
	for _, s := range []struct {
		name  string
		needs ability
		play  func(scenario)
		cell  string
	}{
		{"produces", 0, scenario.produces, strings.Join(c.codecs, ", ")},
		{"administers", 0, scenario.administers, "yes"},
		{"classic", 0, func(s scenario) { s.consumesInAGroup("classic") }, "yes"},
		{"consumer", consumerProtocol, func(s scenario) { s.consumesInAGroup("consumer") }, "yes"},
		{"share", shareGroups, scenario.sharesAPartition, "yes"},
		{"transacts", transactions, scenario.transacts, "yes"},
	} {
		if c.can&s.needs != s.needs {
			row = append(row, "–")
			continue
		}
		t.Run(s.name, func(t *testing.T) { s.play(scenario{t, bounded(t), c, seeds, witness, kadm.NewClient(witness)}) })
		row = append(row, s.cell)
	}
	support.Record(t, support.Clients, row...)
}

// A scenario directs drivers of one client. A second client, the witness, sets
// the scene and checks what the first has done.
type scenario struct {
	t       *testing.T
	ctx     context.Context
	client  kafkaClient
	seeds   []string
	witness *kgo.Client
	admin   *kadm.Client // the witness
}

func (s scenario) produces() {
	d := s.start()
	for attribute, codec := range s.client.codecs {
		topic := s.topic("produced-"+codec, 4)
		must(s.t, d.open(role{codec: codec}))
		want := s.send(d, topic, sampleRecords(codec, 400, 4))
		must(s.t, d.close())

		stored := s.read(topic, len(want))
		expectRecords(s.t, fromFranz(stored), want)
		// Some clients send a small batch as it is, and some give up on a server whose versions displease them.
		if !slices.ContainsFunc(stored, func(r *kgo.Record) bool { return int(r.Attrs.CompressionType()) == attribute }) {
			s.t.Errorf("no batch is stored as %s", codec)
		}
	}
}

func (s scenario) administers() {
	const topic = "administered"
	d := s.start()
	expect := func(partitions, retention int) {
		s.t.Helper()
		s.eventually(func() error {
			p, r, err := d.describeTopic(topic)
			return cmp.Or(err, differ([]int{p, r}, []int{partitions, retention}))
		})
		configs, err := s.admin.DescribeTopicConfigs(s.ctx, topic)
		must(s.t, err)
		if !slices.ContainsFunc(configs[0].Configs, func(c kadm.Config) bool {
			return c.Key == "retention.ms" && c.MaybeValue() == fmt.Sprint(retention)
		}) {
			s.t.Fatalf("the witness does not see a retention of %d", retention)
		}
	}
	listed := func(want bool) {
		s.t.Helper()
		s.eventually(func() error {
			topics, err := d.listTopics()
			return cmp.Or(err, differ(slices.Contains(topics, topic), want))
		})
	}
	must(s.t, d.createTopic(topic, 2, 3_600_000))
	expect(2, 3_600_000)
	listed(true)
	expectError(s.t, d.createTopic(topic, 2, 3_600_000), `already.?exists`)
	must(s.t, d.addPartitions(topic, 5))
	must(s.t, d.setRetention(topic, 7_200_000))
	expect(5, 7_200_000)
	expectError(s.t, d.addPartitions(topic, 3), `invalid.?partitions|number of partitions is invalid`)
	must(s.t, d.deleteTopic(topic))
	listed(false)
}

func (s scenario) start() driver { return s.client.start(s.t, s.seeds) }

func (s scenario) topic(name string, partitions int32) string {
	s.t.Helper()
	_, err := s.admin.CreateTopic(s.ctx, partitions, 3, nil, name)
	must(s.t, err)
	return name
}

// send has a driver send records, and gives them the offsets that it was told.
func (s scenario) send(d driver, topic string, records []clientRecord) []clientRecord {
	s.t.Helper()
	offsets, err := d.send(topic, records)
	must(s.t, cmp.Or(err, differ(len(offsets), len(records))))
	records = slices.Clone(records)
	for i := range records {
		records[i].offset = offsets[i]
	}
	return records
}

// write has the witness send records.
func (s scenario) write(topic string, records []clientRecord) []clientRecord {
	s.t.Helper()
	written := toFranz(topic, records)
	must(s.t, s.witness.ProduceSync(s.ctx, written...).FirstErr())
	return fromFranz(written)
}

// read returns a topic's committed records, once it has count or more.
func (s scenario) read(topic string, count int) (records []*kgo.Record) {
	s.t.Helper()
	reader, err := kgo.NewClient(kgo.SeedBrokers(s.seeds...), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	must(s.t, err)
	defer reader.Close()
	for len(records) < count {
		fetches := reader.PollFetches(s.ctx)
		must(s.t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

// eventually waits for check to return nil.
func (s scenario) eventually(check func() error) {
	s.t.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			s.t.Fatal(err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// pollUntil has each driver poll, at its own pace, until done returns nil. It calls
// got after each poll that found records, and returns what each driver found.
func (s scenario) pollUntil(drivers []driver, got func(driver, []clientRecord) error, done func(all []clientRecord) error) [][]clientRecord {
	s.t.Helper()
	ctx, stop := context.WithTimeout(s.ctx, time.Minute)
	defer stop()
	type batch struct {
		driver  int
		records []clientRecord
	}
	batches := make(chan batch)
	pollers, ctx := errgroup.WithContext(ctx)
	for i, d := range drivers {
		pollers.Go(func() error {
			for ctx.Err() == nil {
				records, err := d.poll()
				if err == nil && len(records) > 0 && got != nil {
					err = got(d, records)
				}
				if err != nil {
					return err
				}
				batches <- batch{i, records}
			}
			return nil
		})
	}
	go func() {
		_ = pollers.Wait() // reported below
		close(batches)
	}()
	found := make([][]clientRecord, len(drivers))
	unmet := context.DeadlineExceeded
	for b := range batches {
		found[b.driver] = append(found[b.driver], b.records...)
		if ctx.Err() == nil {
			if unmet = done(slices.Concat(found...)); unmet == nil {
				stop()
			}
		}
	}
	must(s.t, cmp.Or(pollers.Wait(), unmet))
	return found
}

func atLeast(count int) func([]clientRecord) error {
	return func(all []clientRecord) error { return differ(min(len(all), count), count) }
}

// sampleRecords returns records that compress, dealt to the partitions in turn.
func sampleRecords(label string, count, partitions int) []clientRecord {
	start := time.Now().Add(-time.Minute).UnixMilli()
	records := make([]clientRecord, count)
	for i := range records {
		records[i] = clientRecord{
			partition: int32(i % partitions), timestamp: start + int64(i),
			key: fmt.Sprint(label, "-", i), value: fmt.Sprint(i, strings.Repeat("-the-same-words", 10)), header: fmt.Sprint("header-", i),
		}
	}
	return records
}

// expectRecords compares records field by field, and in order within each partition.
func expectRecords(t *testing.T, got, want []clientRecord) {
	t.Helper()
	byPartition := func(a, b clientRecord) int { return cmp.Compare(a.partition, b.partition) }
	got, want = slices.SortedStableFunc(slices.Values(got), byPartition), slices.SortedStableFunc(slices.Values(want), byPartition)
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("of %d records for %d, number %d is\n%v, want\n%v", len(got), len(want), i, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("got %d records, want %d", len(got), len(want))
	}
}

func expectError(t *testing.T, err error, pattern string) {
	t.Helper()
	expectMatch(t, fmt.Sprint(err), "(?i)"+pattern)
}

// differ returns an error unless its arguments print the same.
func differ[T any](got, want T) error {
	if fmt.Sprint(got) != fmt.Sprint(want) {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}
