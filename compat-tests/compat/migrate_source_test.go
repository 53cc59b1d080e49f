package compat

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const brokersRetention = 1000 * time.Hour

func TestMigrationAnswersToWhatTheSourceDoes(t *testing.T) {
	m := newMigration(t, 1, 1, fmt.Sprint("log.retention.hours=", brokersRetention.Hours()))
	m.part("logs of every shape", copyEveryShape)
	m.part("changes", followChanges)
	m.part("stray producers", noticeStrays)
	m.part("retention that overtakes the copy", fallBehindRetention)
	m.part("altered and truncated logs", noticeDamage)
}

func (m *migration) follow(pattern string) {
	m.Helper()
	m.succeed(`sluice migrate start --source "$SOURCE" --rate unlimited --topics '` + pattern + `'`)
	m.awaitState(pattern, "following")
}

// expectSameRecords compares what consumers get from the two sides, with aborted records and without.
func (m *migration) expectSameRecords(topic string) {
	m.Helper()
	m.awaitSameBounds(topic)
	for _, level := range []kgo.IsolationLevel{kgo.ReadCommitted(), kgo.ReadUncommitted()} {
		lines := func(records []*kgo.Record) (lines string) {
			for _, r := range records {
				lines += fmt.Sprintln(r.Partition, r.Offset, r.Attrs.TimestampType(), r.Value == nil, mirroredParts(r))
			}
			return lines
		}
		expectLines(m.T, lines(readToEnd(m.T, m.sluice, topic, level)), lines(readToEnd(m.T, m.kafka, topic, level)))
	}
}

func copyEveryShape(m *migration) {
	makeTopics(m.T, m.kafka, 2, nil, "shape-codecs", "shape-emptied", "shape-transactions")
	makeTopics(m.T, m.kafka, 1, map[string]*string{"message.timestamp.type": new("LogAppendTime"), "compression.type": new("gzip")}, "shape-stamped")
	for _, codec := range everyCodec {
		m.write(m.kafka, role{codec: codec}, 2, 20, shape{topic: "shape-codecs", partitions: 2}, shape{topic: "shape-stamped", partitions: 1})
	}
	m.deleteBefore("shape-codecs", 15) // within a batch
	m.write(m.kafka, role{codec: "none"}, 1, 20, shape{topic: "shape-emptied", partitions: 1})
	m.deleteBefore("shape-emptied", 20)
	m.write(m.kafka, role{codec: "lz4", transactionalID: "shapes"}, 7, 10, shape{topic: "shape-transactions", partitions: 2})
	m.deleteBefore("shape-transactions", 14) // within a transaction that was aborted

	// Here the cleaner also takes tombstones and markers, and leaves empty batches for their producers.
	makeTopics(m.T, m.kafka, 1, map[string]*string{
		"cleanup.policy": new("compact"), "segment.ms": new("200"), "min.cleanable.dirty.ratio": new("0"), "delete.retention.ms": new("1"),
	}, "shape-cleaned")
	for _, id := range []string{"cleaned-1", "cleaned-2", ""} {
		m.write(m.kafka, role{codec: "snappy", transactionalID: id}, 4, 6, shape{topic: "shape-cleaned", partitions: 1, keys: 11})
	}
	// Each pass of the cleaner needs a new segment.
	feeder := &writer{name: "the cleaner's feeder", connect: m.franz, role: role{codec: "none"}, shapes: []shape{{topic: "shape-cleaned", partitions: 1}}}
	m.startWriter(feeder, m.kafka)
	m.awaitCleaned("shape-cleaned", false)
	feeder.stop()

	m.follow("shape-.*")
	m.write(m.sluice, role{codec: "zstd"}, 2, 4, shape{topic: "shape-stamped", partitions: 1})
	topics := []string{"shape-codecs", "shape-emptied", "shape-transactions", "shape-stamped", "shape-cleaned"}
	for _, topic := range topics {
		m.expectSameRecords(topic)
	}
	m.succeed("sluice migrate verify --topics 'shape-.*'", ": 0 differences")
	m.succeed("sluice migrate promote --topics 'shape-.*' --quiet-for 1s")
	for _, topic := range topics {
		end := m.offsets(m.there.ListEndOffsets, topic)[0]
		m.write(m.sluice, role{codec: "none"}, 1, 1, shape{topic: topic, partitions: 1})
		must(m.T, differ(m.offsets(m.here.ListCommittedOffsets, topic)[0], end+1))
	}
}

func followChanges(m *migration) {
	makeTopics(m.T, m.kafka, 1, nil, "change-first")
	m.follow("change-.*")
	m.awaitConfig("change-first", "retention.ms", fmt.Sprint(brokersRetention.Milliseconds()))

	const topic = "change-later"
	makeTopics(m.T, m.kafka, 1, map[string]*string{"retention.ms": new("86400000")}, topic)
	m.write(m.kafka, role{codec: "none"}, 3, 10, shape{topic: topic, partitions: 1})
	m.expectSameRecords(topic)
	m.awaitConfig(topic, "retention.ms", "86400000")

	grown, err := m.there.UpdatePartitions(bounded(m.T), 3, topic)
	must(m.T, errors.Join(err, grown.Error()))
	waitUntil(m.T, "the source has the new partitions", func(ctx context.Context) error {
		ends, _ := topicEnds(ctx, m.there.ListEndOffsets, topic)
		return differ(len(ends), 3)
	})
	m.write(m.kafka, role{codec: "none"}, 1, 9, shape{topic: topic, partitions: 3})
	m.awaitSameBounds(topic)
	m.write(m.sluice, role{codec: "none"}, 1, 9, shape{topic: topic, partitions: 3})
	m.deleteBefore(topic, 25)
	m.expectSameRecords(topic)
	m.audit(m.sluice, topic, atTheirOffsets)

	m.configure(topic, "retention.bytes", new("1000000000"))
	m.configure(topic, "retention.ms", nil)
	m.awaitConfig(topic, "retention.bytes", "1000000000")
	m.awaitConfig(topic, "retention.ms", fmt.Sprint(brokersRetention.Milliseconds()))
	m.succeed("sluice migrate verify --topics 'change-.*'", ": 0 differences")
}

func (m *migration) awaitConfig(topic, name, want string) {
	m.Helper()
	waitUntil(m.T, topic+" has its source's "+name, func(ctx context.Context) error {
		described, err := m.here.DescribeTopicConfigs(ctx, topic)
		if err != nil {
			return err
		}
		for _, c := range described[0].Configs {
			if c.Key == name {
				return differ(c.MaybeValue(), want)
			}
		}
		return errors.New("it has none")
	})
}

func noticeStrays(m *migration) {
	const promote = "sluice migrate promote --topics strayed"
	makeTopics(m.T, m.kafka, 2, nil, "strayed")
	strayed := shape{topic: "strayed", partitions: 2}
	m.follow("strayed")
	moved := &writer{name: "the producer that has moved", connect: m.franz, role: role{codec: "none"}, shapes: []shape{strayed}}
	stray := &writer{name: "the stray producer", connect: plainly, shapes: []shape{strayed}}
	m.startWriter(moved, m.sluice)
	m.startWriter(stray, m.kafka)
	m.awaitAcks(moved, stray)
	m.refuse(promote, "a producer still writes to the source")
	m.awaitState("strayed", "following")
	m.awaitAcks(moved, stray)
	stray.stop()

	open := m.franz(m.kafka)
	must(m.T, errors.Join(open.open(role{codec: "none", transactionalID: "stray"}), open.begin()))
	defer func() { _ = open.close() }()
	records := m.receipts.draft(strayed, 1)
	m.receipts.settle(records, nil, fateAborted)
	_, err := open.send("strayed", records)
	must(m.T, err)
	m.refuse(promote, "a transaction is open at the source")
	must(m.T, open.end(false))

	m.succeed(promote)
	m.awaitAcks(moved)
	moved.stop()
	m.audit(m.sluice, "strayed", atTheirOffsets)
	m.write(m.kafka, role{codec: "none"}, 1, 3, strayed)
	m.awaitAll("strayed", "seen to have strays", func(s topicStatus) bool { return s.Strays == 3 })
	m.succeed("sluice migrate status --topics strayed", "the source has taken 3 offsets since the promotion")
}

func fallBehindRetention(m *migration) {
	makeTopics(m.T, m.kafka, 1, nil, "overtaken")
	m.write(m.kafka, role{codec: "none"}, 40, 16, shape{topic: "overtaken", partitions: 1, padding: 1 << 10})
	m.succeed(`sluice migrate start --source "$SOURCE" --rate 1KiB --topics overtaken`)
	waitUntil(m.T, "the copy has begun", func(ctx context.Context) error {
		ends, _ := topicEnds(ctx, m.here.ListEndOffsets, "overtaken")
		return differ(ends[0] > 0, true)
	})
	m.configure("overtaken", "retention.ms", new("1"))
	waitUntil(m.T, "the source has deleted all", func(ctx context.Context) error {
		starts, _ := topicEnds(ctx, m.there.ListStartOffsets, "overtaken")
		return differ(starts[0], 40*16)
	})
	m.succeed(`sluice migrate start --source "$SOURCE" --rate unlimited --topics overtaken`)
	m.awaitState("overtaken", "stopped")
	const reason = `the source has deleted offsets \d+ to 639 before they were copied`
	m.succeed("sluice migrate status --topics overtaken", reason)
	m.refuse("sluice migrate promote --topics overtaken", reason)
}

func noticeDamage(m *migration) {
	topics := []string{"damage-altered", "damage-cut", "damage-rewritten"}
	makeTopics(m.T, m.kafka, 1, nil, topics...)
	for _, topic := range topics {
		m.write(m.kafka, role{codec: "none"}, 5, 10, shape{topic: topic, partitions: 1})
	}
	m.follow("damage-.*")
	m.succeed("sluice migrate verify --topics 'damage-.*'", "150 records.*: 0 differences")

	m.kafka.Kill()
	m.rewriteSegment("damage-altered", func(batches [][]byte) [][]byte { return m.alter(batches, "damage-altered", 23) })
	m.rewriteSegment("damage-cut", func(batches [][]byte) [][]byte { return batches[:len(batches)-1] })
	// So does a log look that was cut, and has grown back to its length.
	m.rewriteSegment("damage-rewritten", func(batches [][]byte) [][]byte { return m.alter(batches, "damage-rewritten", 49) })
	must(m.T, m.kafka.Start(m.Context()))

	m.awaitState("damage-(cut|rewritten)", "stopped")
	m.succeed("sluice migrate status --topics 'damage-.*'",
		`damage-cut: partition 0: the source has truncated its log: it ends at offset 4\d, and the copy at 50`,
		`damage-rewritten: partition 0: the source has truncated its log: it has other records at offset 49`)
	m.audit(m.sluice, "damage-cut", atTheirOffsets)
	m.refuse("sluice migrate verify --topics damage-altered", "topic damage-altered, partition 0, offset 23: the record has another value", ": 1 difference$")
}

// Where a batch has its length and its checksum, and where what each covers begins.
const batchLengthAt, batchLengthFrom, batchChecksumAt, batchChecksumFrom = 8, 12, 17, 21

// rewriteSegment edits the file in which a stopped broker has a topic's first batches.
func (m *migration) rewriteSegment(topic string, edit func(batches [][]byte) [][]byte) {
	m.Helper()
	path := filepath.Join(m.kafka.Nodes[0].DataDir, topic+"-0", "00000000000000000000.log")
	rest, err := os.ReadFile(path)
	must(m.T, err)
	var batches [][]byte
	for len(rest) > 0 {
		size := batchLengthFrom + binary.BigEndian.Uint32(rest[batchLengthAt:])
		batches, rest = append(batches, rest[:size]), rest[size:]
	}
	must(m.T, os.WriteFile(path, slices.Concat(edit(batches)...), 0o644))
}

// alter changes a byte in the value of one record, and mends its batch's checksum.
func (m *migration) alter(batches [][]byte, topic string, offset int64) [][]byte {
	m.Helper()
	for _, sent := range m.receipts.of(topic) {
		for _, batch := range batches {
			if at := bytes.Index(batch, []byte(sent.value)); sent.offset == offset && at >= 0 {
				batch[at]++
				binary.BigEndian.PutUint32(batch[batchChecksumAt:], crc32.Checksum(batch[batchChecksumFrom:], crc32.MakeTable(crc32.Castagnoli)))
				return batches
			}
		}
	}
	m.Fatalf("the segment of %s lacks offset %d", topic, offset)
	return nil
}
