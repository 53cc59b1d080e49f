package compat

import (
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/compat-tests/harness"
)

// A fate is what a producer knows of a record.
type fate int

const (
	fateUnknown fate = iota // it may be stored, once
	fateAcknowledged
	fateAborted
	fateDeleted // on purpose
)

type receipt struct {
	clientRecord
	topic string
	fate  fate
}

// receipts has every record that was sent, by the id in its header.
type receipts struct {
	mu   sync.Mutex
	byID map[string]*receipt
}

// A shape is what records a topic is sent.
type shape struct {
	topic      string
	partitions int32
	keys       int // if there are so few, every fifth record is a tombstone
	padding    int
}

// draft makes records whose fate is unknown, spread over the partitions.
func (r *receipts) draft(s shape, count int) []clientRecord {
	r.mu.Lock()
	defer r.mu.Unlock()
	records := make([]clientRecord, count)
	for i := range records {
		n := len(r.byID)
		id := fmt.Sprint("record-", n)
		c := clientRecord{partition: int32(i) % s.partitions, timestamp: time.Now().UnixMilli(), key: id, value: "value-of-" + id + ".", header: id}
		for len(c.value) < s.padding {
			c.value += rand.Text()
		}
		if s.keys > 0 {
			if c.key = fmt.Sprint("key-", n%s.keys); n%5 == 0 {
				c.value = ""
			}
		}
		records[i], r.byID[id] = c, &receipt{clientRecord: c, topic: s.topic}
	}
	return records
}

// settle takes no offsets for records that are not acknowledged.
func (r *receipts) settle(records []clientRecord, offsets []int64, f fate) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, c := range records {
		if r.byID[c.header].fate = f; f == fateAcknowledged {
			r.byID[c.header].offset = offsets[i]
		}
	}
}

func (r *receipts) deleted(topic string, partition int32, before int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, sent := range r.byID {
		if sent.topic == topic && sent.partition == partition && sent.fate == fateAcknowledged && sent.offset < before {
			sent.fate = fateDeleted
		}
	}
}

func (r *receipts) of(topic string) map[string]receipt {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := map[string]receipt{}
	for id, sent := range r.byID {
		if sent.topic == topic {
			all[id] = *sent
		}
	}
	return all
}

// The places at which an audit wants the acknowledged records.
const atTheirOffsets, inTheirOrder = true, false

// audit reads a topic that nobody is writing to. It must have each acknowledged record once, unless a
// later one has its key, and nothing that was aborted, deleted or never sent.
func (m *migration) audit(side *harness.Cluster, topic string, sameOffsets bool) {
	m.Helper()
	type slot struct {
		partition int32
		key       string
	}
	sent, seen, latest, last := m.receipts.of(topic), map[string]int64{}, map[slot]int64{}, map[int32]int64{}
	for _, got := range fromFranz(readToEnd(m.T, side, topic, kgo.ReadCommitted())) {
		want, known := sent[got.header]
		switch first, twice := seen[got.header]; {
		case !known || want.fate == fateAborted || want.fate == fateDeleted:
			m.Fatalf("%s has %.100s, which was aborted, deleted or never sent (%d)", topic, got, want.fate)
		case twice:
			m.Fatalf("%s has %s at offsets %d and %d of partition %d", topic, got.header, first, got.offset, got.partition)
		case got.partition != want.partition || got.key != want.key || got.value != want.value || got.timestamp != want.timestamp:
			m.Fatalf("%s has %.100s, which was sent as %.100s", topic, got, want.clientRecord)
		case want.fate != fateAcknowledged:
		case sameOffsets && got.offset != want.offset, want.offset < last[got.partition]:
			m.Fatalf("%s has %s at offset %d of partition %d, and its producer was told %d", topic, got.header, got.offset, got.partition, want.offset)
		default:
			last[got.partition] = want.offset
		}
		seen[got.header], latest[slot{got.partition, got.key}] = got.offset, got.offset
	}
	fates := map[fate]int{}
	for id, want := range sent {
		fates[want.fate]++
		if _, found := seen[id]; !found && want.fate == fateAcknowledged && latest[slot{want.partition, want.key}] <= want.offset {
			m.Fatalf("%s lacks %s, which was acknowledged at offset %d of partition %d", topic, id, want.offset, want.partition)
		}
	}
	if fates[fateAcknowledged] == 0 {
		m.Fatalf("no record of %s was acknowledged", topic)
	}
	m.mark("%s has %d records; %d were acknowledged, %d aborted, %d deleted and %d in doubt",
		topic, len(seen), fates[fateAcknowledged], fates[fateAborted], fates[fateDeleted], fates[fateUnknown])
}
