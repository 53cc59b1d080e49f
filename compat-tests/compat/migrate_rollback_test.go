package compat

import (
	"context"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestMigrationRollsBack(t *testing.T) {
	commands := commandsIn(runbookSection(t, "Going back"))
	if len(commands) != 1 {
		t.Fatalf("the runbook goes back with %q, and the test with one command", commands)
	}
	m := newMigration(t, 1, 3)
	m.part("before promotion", func(m *migration) { rollBackEarly(m, commands[0]) })
	m.part("after promotion", func(m *migration) { rollBackLate(m, commands[0]) })
}

func rollBackEarly(m *migration, rollback string) {
	makeTopics(m.T, m.kafka, 3, nil, "early")
	early := shape{topic: "early", partitions: 3}
	w := &writer{name: "the producer", connect: m.franz, role: role{codec: "lz4"}, shapes: []shape{early}}
	g := &readers{role: role{group: "early-readers", topic: "early", protocol: "classic"}, members: []connector{m.franz}}
	m.write(m.kafka, role{codec: "none", transactionalID: "early"}, 6, 9, early)
	m.startReaders(g, m.kafka)
	m.succeed(`sluice migrate start --source "$SOURCE" --topics early`)
	m.awaitState("early", "following")
	m.awaitReads(g)
	m.stopReaders(g)

	m.startWriter(w, m.sluice)
	m.startReaders(g, m.sluice)
	m.awaitAcks(w)
	m.awaitReads(g)
	w.stop()
	m.startWriter(w, m.kafka)
	m.stopReaders(g)
	m.succeed(rollback, `^early\s+rolled-back`, "changed no offset")

	m.expectFenced("early")
	m.startReaders(g, m.kafka)
	m.awaitAcks(w)
	w.stop()
	m.awaitReads(g)
	m.stopReaders(g)
	m.audit(m.kafka, "early", atTheirOffsets)
}

func rollBackLate(m *migration, rollback string) {
	makeTopics(m.T, m.kafka, 3, nil, "late")
	makeTopics(m.T, m.kafka, 1, nil, "bulk")
	late, bulk := shape{topic: "late", partitions: 3}, shape{topic: "bulk", partitions: 1, padding: 1 << 10}
	cashier := role{codec: "zstd", transactionalID: "late"}
	g := &readers{role: role{group: "late-readers", topic: "late", protocol: "consumer"}, members: []connector{m.franz}}
	const before, since = 10, 5000
	m.write(m.kafka, cashier, 6, 9, late)
	m.write(m.kafka, role{codec: "none"}, 1, before, bulk)
	m.succeed(`sluice migrate start --source "$SOURCE" --topics 'late|bulk'`)
	m.succeed("sluice migrate promote --topics 'late|bulk' --quiet-for 1s")

	m.write(m.sluice, cashier, 7, 9, late)
	m.startReaders(g, m.sluice)
	m.awaitReads(g)
	m.stopReaders(g)
	m.write(m.sluice, cashier, 7, 9, late)
	m.write(m.sluice, role{codec: "none"}, 10, since/10, bulk)

	m.configure("bulk", "max.message.bytes", new("4096")) // so that the copy back takes many requests
	gateway := m.leader(m.sluice, "bulk")
	wait := m.launch("http://"+gateway.HTTPAddr, rollback)
	waitUntil(m.T, "the copy back has begun", func(ctx context.Context) error {
		ends, _ := topicEnds(ctx, m.there.ListEndOffsets, "bulk")
		return differ(ends[0] > before, true)
	})
	gateway.Kill()
	copied := m.offsets(m.there.ListEndOffsets, "bulk")[0] - before
	if m.mark("killed gateway %d with %d of %d records copied back", gateway.ID, copied, since); copied == since {
		m.Fatal("the kill came too late")
	}
	out, err := wait()
	must(m.T, err)
	expectMatch(m.T, out, `^bulk\s+rolled-back`, `late: partition 0: offsets could not be kept`)

	m.expectFenced("late")
	m.audit(m.kafka, "bulk", atTheirOffsets)
	m.audit(m.kafka, "late", inTheirOrder)
	m.write(m.kafka, cashier, 2, 9, late)
	m.startReaders(g, m.kafka)
	m.awaitReads(g)
	m.stopReaders(g)
}

func (m *migration) expectFenced(topic string) {
	m.Helper()
	if goClient(m.T, m.sluice).ProduceSync(bounded(m.T), &kgo.Record{Topic: topic}).FirstErr() == nil {
		m.Fatalf("%s took a write after its rollback", topic)
	}
}
