package compat

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsar/log"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/compat-tests/harness"
	"sluice/compat-tests/support"
)

func TestMigrationFollowsTheRunbookThroughKills(t *testing.T) {
	book := openRunbook(t)
	jars, err := harness.KafkaClasspath(t.Context())
	must(t, err)
	classes := t.TempDir()
	output(t, harness.Command(bounded(t), "javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", jars, "-d", classes, clientSources+"java/Driver.java"), "")
	classpath := classes + string(filepath.ListSeparator) + jars

	m := newMigration(t, 3, 3)
	makeTopics(t, m.kafka, 3, nil, "orders", "payments", "refunds")
	makeTopics(t, m.kafka, 4, nil, "clicks") // its last partition stays empty
	makeTopics(t, m.kafka, 1, nil, "events")
	makeTopics(t, m.kafka, 3, map[string]*string{"cleanup.policy": new("compact"), "segment.ms": new("3000"), "min.cleanable.dirty.ratio": new("0.01")}, "profiles")
	producers := []*writer{
		{name: "Java's idempotent producer", connect: m.java(classpath), role: role{codec: "lz4"}, shapes: []shape{{topic: "orders", partitions: 3}}},
		{name: "sarama's plain producer", connect: plainly, shapes: []shape{{topic: "clicks", partitions: 3}}, mayFail: true},
		{name: "franz-go's idempotent producer", connect: m.franz, role: role{codec: "zstd"}, shapes: []shape{{topic: "profiles", partitions: 3, keys: 23}}},
	}
	cashier := &writer{
		name: "the transactional producer", connect: m.franz, role: role{codec: "snappy", transactionalID: "cashier"}, mayFail: true,
		shapes: []shape{{topic: "payments", partitions: 3}, {topic: "refunds", partitions: 3}},
	}
	everyone := append(slices.Clone(producers), cashier)
	groups := []*readers{
		{role: role{group: "billing", topic: "orders", protocol: "classic"}, members: []connector{m.java(classpath)}},
		{role: role{group: "audit", topic: "payments", protocol: "consumer"}, members: []connector{m.franz, m.franz}},
	}

	const events = 10
	m.write(m.kafka, role{codec: "none"}, 30, 96, shape{topic: "orders", partitions: 3, padding: 1 << 10})
	m.write(m.kafka, role{codec: "gzip"}, 1, events, shape{topic: "events", partitions: 1})
	m.deleteBefore("orders", 100)
	var idle kadm.Offsets
	idle.Add(kadm.Offset{Topic: "orders", Partition: 1, At: 900, LeaderEpoch: -1, Metadata: "up to March"})
	waitUntil(t, "an idle group has a commit", func(ctx context.Context) error { return m.there.CommitAllOffsets(ctx, "reports", idle) })
	for _, w := range everyone {
		m.startWriter(w, m.kafka)
	}
	for _, g := range groups {
		m.startReaders(g, m.kafka)
	}
	m.awaitAcks(everyone...)
	m.awaitCleaned("profiles", true)

	m.succeed(book.command("plan"), "orders", "profiles")
	start := book.command("start")
	m.succeed(start + " --rate 48KiB")
	m.awaitGrowth(m.sluice, "orders")
	m.killLeaders("orders")
	m.awaitState("orders", "replaying")
	m.awaitGrowth(m.sluice, "orders")
	m.heal()
	m.succeed(start + " --rate unlimited")
	m.awaitState(".*", "following")
	m.succeed(book.command("status"), `^orders\s+following`)
	if _, err := m.sendByPulsar("events"); err == nil {
		t.Fatal("Pulsar's producer wrote to a topic that is not promoted")
	} else {
		expectMatch(t, err.Error(), "being migrated.*once the topic is promoted")
	}

	book.byHand("producers")
	var rested *harness.Node
	for i, w := range producers {
		w.stop()
		m.awaitAcks(slices.Delete(slices.Clone(producers), i, i+1)...) // the others go on meanwhile
		m.startWriter(w, m.sluice)
		m.awaitAcks(producers...)
		m.mark("%s has moved", w.name)
		if i == 1 { // with producers on both sides
			rested = m.killLeaders("clicks")
			m.awaitAcks(everyone...)
			m.heal()
		}
	}
	book.byHand("group")
	for _, g := range groups {
		m.awaitReads(g)
		m.stopReaders(g)
		m.startReaders(g, m.sluice)
		m.awaitAcks(everyone...)
		m.awaitReads(g)
		m.mark("%s has moved", g.role.group)
	}
	book.byHand("stop.*transactional")
	cashier.stop()
	m.succeed(book.command("verify"), ": 0 differences")

	m.promoteThroughKills(book.command("promote"), rested)
	book.byHand("start.*transactional")
	m.startWriter(cashier, m.sluice)
	must(t, m.sluice.Start(t.Context())) // Kafka is a broker short from here on
	m.awaitAcks(everyone...)
	m.succeed(book.command("verify"), ": 0 differences")
	m.kafka.Kill()
	m.awaitAcks(everyone...)
	m.succeed(book.command("finish"))
	if len(book.steps) > 0 {
		t.Fatalf("the test leaves out the runbook's steps %q", book.steps)
	}

	m.awaitAcks(everyone...)
	for _, w := range everyone {
		w.stop()
	}
	for _, topic := range []string{"orders", "clicks", "profiles", "payments", "refunds", "events"} {
		m.audit(m.sluice, topic, atTheirOffsets)
	}
	for _, g := range groups {
		m.awaitReads(g)
		m.stopReaders(g)
	}
	commits, err := m.here.FetchOffsets(bounded(t), "reports")
	if got, _ := commits.Lookup("orders", 1); got.At != 900 || got.Metadata != "up to March" {
		t.Errorf("the idle group is at %+v (%v), want %+v", got, err, idle["orders"][1])
	}
	must(t, differ(m.offsets(m.here.ListStartOffsets, "orders")[0], 100))
	must(t, differ(len(m.offsets(m.here.ListEndOffsets, "clicks")), 4))
	offset, err := m.sendByPulsar("events")
	must(t, errors.Join(err, differ(offset, events)))
	support.Application(t, "Apache Kafka, as the source of a migration", "4.4.0",
		"Three brokers are left under load, by the [runbook](migration.md), with a broker and a gateway killed in each phase. "+
			"Every acknowledged record is here once, at its offset, and each group goes on from its commit.")
}

// awaitCleaned waits until Kafka's cleaner has left gaps in a topic, with a tombstone before one or with none at all.
func (m *migration) awaitCleaned(topic string, tombstones bool) {
	m.Helper()
	waitUntil(m.T, "Kafka has cleaned "+topic, func(context.Context) error {
		records := slices.DeleteFunc(readToEnd(m.T, m.kafka, topic, kgo.ReadUncommitted()), func(r *kgo.Record) bool { return r.Partition != 0 })
		gaps, kept := false, false
		for i := 1; i < len(records); i++ {
			gap := records[i].Offset > records[i-1].Offset+1
			gaps, kept = gaps || gap, kept || records[i-1].Value == nil && (gap || !tombstones)
		}
		if !gaps || kept != tombstones {
			return fmt.Errorf("of %d records: gaps %t, tombstones %t", len(records), gaps, kept)
		}
		return nil
	})
	m.mark("Kafka has cleaned %s", topic)
}

// killLeaders kills the gateway and the broker that lead a topic's first partition, and returns the broker.
func (m *migration) killLeaders(topic string) *harness.Node {
	m.Helper()
	gateway, broker := m.leader(m.sluice, topic), m.leader(m.kafka, topic)
	gateway.Kill()
	broker.Kill()
	m.mark("killed gateway %d and broker %d", gateway.ID, broker.ID)
	return broker
}

// heal starts what was killed, and waits until Kafka can lose another broker.
func (m *migration) heal() {
	m.Helper()
	must(m.T, errors.Join(m.sluice.Start(m.Context()), m.kafka.Start(m.Context())))
	waitUntil(m.T, "every replica is in sync", func(ctx context.Context) error {
		topics, err := m.there.ListTopicsWithInternal(ctx)
		topics.EachPartition(func(p kadm.PartitionDetail) {
			if len(p.ISR) < len(m.kafka.Nodes) {
				err = fmt.Errorf("partition %d of %s has %v", p.Partition, p.Topic, p.ISR)
			}
		})
		return err
	})
	m.mark("all nodes are back")
}

// promoteThroughKills kills the promoting gateway while it holds writes. That lasts long enough to aim at
// because a broker that leads nothing is killed first: until Kafka misses it, forwarded writes get no answer.
func (m *migration) promoteThroughKills(command string, follower *harness.Node) {
	m.Helper()
	m.awaitAll(".*", "written only through Sluice", func(s topicStatus) bool { return s.State == "following" && !s.Direct })
	gateway := m.leader(m.sluice, "orders")
	follower.Kill()
	wait := m.launch("http://"+gateway.HTTPAddr, command)
	var caught string
	m.awaitAll("orders", "being promoted", func(s topicStatus) bool {
		caught = s.State
		return caught == "promoting" || caught == "promoted"
	})
	gateway.Kill()
	m.mark("killed broker %d, and gateway %d with orders %s", follower.ID, gateway.ID, caught)
	_, err := wait()
	must(m.T, err)
	m.awaitState(".*", "promoted")
}

// sendByPulsar returns the offset of a message.
func (m *migration) sendByPulsar(topic string) (int64, error) {
	client, err := pulsar.NewClient(pulsar.ClientOptions{URL: "pulsar://" + m.sluice.Nodes[0].PulsarAddr, Logger: log.DefaultNopLogger()})
	must(m.T, err)
	defer client.Close()
	producer, err := client.CreateProducer(pulsar.ProducerOptions{Topic: topic})
	if err != nil {
		return 0, err
	}
	id, err := producer.Send(bounded(m.T), &pulsar.ProducerMessage{Payload: []byte("by Pulsar")})
	if err != nil {
		return 0, err
	}
	return id.EntryID(), nil
}
