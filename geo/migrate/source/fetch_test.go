package source

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/record"
	"sluice/gateway/record/recordtest"
)

// legacy encodes a message of magic 0 or 1.
func legacy(magic, attributes int8, offset, timestamp int64, value []byte) []byte {
	b := (&kmsg.MessageV0{Offset: offset, Attributes: attributes, Value: value}).AppendTo(nil)
	if magic == 1 {
		b = (&kmsg.MessageV1{Offset: offset, Magic: 1, Attributes: attributes, Timestamp: timestamp, Value: value}).AppendTo(nil)
	}
	binary.BigEndian.PutUint32(b[8:], uint32(len(b)-12))
	binary.BigEndian.PutUint32(b[12:], crc32.ChecksumIEEE(b[16:]))
	return b
}

func gzipped(messages ...[]byte) []byte {
	b := recordtest.New(nil, 0)
	b.Records = slices.Concat(messages...)
	return b.Compress(recordtest.Gzip).Records
}

func fetches() map[string][]byte {
	const gzip, logTime = 1, logTimeBit
	a, b, modern := []byte("a"), []byte("b"), recordtest.New([]byte("m"), 30)
	modern.FirstOffset = 9
	return map[string][]byte{
		"[7:a@-1 8:b@20 9:m@30]": slices.Concat(legacy(0, 0, 7, 0, a), legacy(1, 0, 8, 20, b), modern.Bytes(), modern.Bytes()[:40]),
		// Inner offsets are absolute in magic 0. In magic 1 they count up to the wrapper's. Both have been compacted.
		"[4:a@-1 6:b@-1]":   legacy(0, gzip, 6, 0, gzipped(legacy(0, 0, 4, 0, a), legacy(0, 0, 6, 0, b))),
		"[14:a@10 16:b@20]": legacy(1, gzip, 16, 20, gzipped(legacy(1, 0, 0, 10, a), legacy(1, 0, 2, 20, b))),
		"[0:a@50 1:b@50]":   legacy(1, gzip|logTime, 1, 50, gzipped(legacy(1, 0, 0, 10, a), legacy(1, 0, 1, 20, b))),
	}
}

func recordsOf(t *testing.T, batches []record.Batch) (got []string) {
	for _, b := range batches {
		r, err := record.Read(b)
		if err != nil {
			t.Fatal(err)
		}
		for r.Next() {
			if got = append(got, fmt.Sprintf("%d:%s@%d", r.Record.Offset, r.Record.Value, r.Record.Timestamp)); r.Record.Offset < b.Base || r.Record.Offset >= b.End() {
				t.Fatalf("offset %d is outside its batch, from %d to %d", r.Record.Offset, b.Base, b.End())
			}
			if len(got) > 1000 {
				break
			}
		}
		r.Close()
	}
	return got
}

func TestMessagesOfEveryMagicKeepTheirOffsetsAndTimes(t *testing.T) {
	for want, records := range fetches() {
		batches, err := Batches(records)
		if got := fmt.Sprint(recordsOf(t, batches)); err != nil || got != want {
			t.Errorf("got %s and %v, want %s", got, err, want)
		}
	}
}

func TestADamagedBatchEndsAFetchAndSparesThoseBefore(t *testing.T) {
	good := recordtest.New([]byte("m"), 30).Bytes()
	for _, next := range [][]byte{slices.Clone(good), legacy(1, 0, 1, 20, []byte("b"))} {
		next[len(next)-1]++
		if batches, err := Batches(slices.Concat(good, next)); len(batches) != 1 || !errors.Is(err, record.ErrCorrupt) {
			t.Errorf("got %d batches and %v", len(batches), err)
		}
	}
}

func FuzzBatches(f *testing.F) {
	for _, records := range fetches() {
		f.Add(records)
	}
	marker := record.Marker{Outcome: record.Commit}.Batch(record.Producer{Idempotent: true}, 0, 0)
	f.Add(marker.Payload)
	f.Fuzz(func(t *testing.T, records []byte) {
		batches, _ := Batches(records)
		recordsOf(t, batches)
		if len(records) < 61 {
			return
		}
		// With a true checksum, the fields behind it are reached.
		if b, err := record.ParseCopied(recordtest.Seal(slices.Clone(records))); err == nil {
			if recordsOf(t, []record.Batch{b}); b.Base < 0 || b.End() <= b.Base || b.Marker > record.Commit {
				t.Fatalf("accepted %+v", b.Header)
			}
		}
	})
}
