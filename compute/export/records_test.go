package export

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"sluice/gateway"
	"sluice/gateway/catalog"
	"sluice/gateway/record"
	"sluice/gateway/record/recordtest"
	"sluice/gateway/schema"
	"sluice/gateway/schema/lang"
	"sluice/internal/id"
	"sluice/metadata"
)

func TestOnlyCommittedRecordsAreExported(t *testing.T) {
	r := newRig(t, 2, nil)
	r.join(nil)
	r.enable(Options{CommitIntervalMillis: hourly})
	in := func(p int32, txn byte, b record.Batch) {
		b.Txn = id.Txn{15: txn}
		r.OK(r.on(p).Log().Admit(b.Txn, b.Producer))
		r.on(p).Put(b)
	}
	end := func(p int32, txn byte, outcome record.Outcome) {
		r.OK(r.on(p).Log().EndTxn(t.Context(), record.Marker{Txn: id.Txn{15: txn}, Outcome: outcome}))
	}
	kafka := func(producer int64) record.Batch {
		b := recordtest.New([]byte("1"), monday).From(producer, 0, 0)
		b.Attributes |= 0x10 // transactional
		return r.parse(b)
	}
	pulsar := r.pulsar(recordtest.NewPulsar("p", 0, monday, []byte("1")))
	for p := range int32(2) { // of which one is local to the export
		in(p, 1, kafka(1))
		in(p, 2, kafka(2))
		in(p, 3, pulsar)
		in(p, 4, pulsar)
		end(p, 1, record.Abort)
		end(p, 2, record.Commit)
		end(p, 3, record.Abort)
		r.on(p).Put(r.kafka("1", monday))
	}
	if s := r.flush(); s.Partitions[0].Exported != 3 || *s.Partitions[0].Lag != 0 {
		t.Fatalf("with a transaction open at offset 3, the status is %+v", s)
	}
	r.has(r.rowsFolder(), "0/1", "1/1")
	end(0, 4, record.Commit)
	end(1, 4, record.Abort)
	if s := r.flush(); s.Missed != 0 || s.Partitions[1].Exported != 9 {
		t.Fatalf("the status is %+v", s)
	}
	r.has(r.rowsFolder(), "0/1", "0/3", "0/7", "1/1", "1/7")
}

func (r *rig) held(partition int32) id.Offset {
	r.Helper()
	s := r.on(partition).Partition().Subscriptions().Get(HoldName)
	if s == nil {
		return -1
	}
	return s.Floor()
}

func TestChunkedMessageIsOneRowAndIsHeldUntilItsLastChunk(t *testing.T) {
	r := newRig(t, 2, nil)
	r.join(nil)
	r.enable(Options{CommitIntervalMillis: hourly})
	value := bytes.Repeat([]byte("chunky"), 100)
	chunks := recordtest.NewPulsar("p", 0, monday, value).Compress(recordtest.LZ4).Chunks("m", 3)
	for p := range int32(2) {
		r.on(p).Put(r.kafka("1", monday), r.pulsar(chunks[0]), r.kafka("1", monday), r.pulsar(chunks[1]))
	}
	if r.flush(); r.held(0) != 1 || r.held(1) != 1 {
		t.Fatalf("the holds are at %d and %d, and the first chunks at 1", r.held(0), r.held(1))
	}
	for p := range int32(2) {
		r.on(p).Put(r.pulsar(chunks[2]))
	}
	if s := r.flush(); s.Missed != 0 || s.SetAside != 0 || r.held(0) != 5 {
		t.Fatalf("the hold is at %d, and the status %+v", r.held(0), s)
	}
	r.has(r.rowsFolder(), "0/0", "0/2", "0/4", "1/0", "1/2", "1/4")
	if got := r.values(r.rowsFolder(), "_bytes"); !slices.Equal(got, []string{string(value), string(value)}) {
		t.Fatalf("the values are %q", got)
	}
}

// register returns the prefix of the records of an Avro schema with these fields.
func (r *rig) register(fields string) string {
	r.Helper()
	v, err := r.Gateway.Schemas().Register(r.Context(), schema.OfTopic(r.Name), schema.Registration{
		Definition: schema.Definition{Kind: lang.Avro, Text: `{"type":"record","name":"Order","fields":[` + fields + `]}`},
	})
	r.OK(err)
	return string([]byte{0, 0, 0, 0, byte(v.ID)})
}

func TestSchemaIsFollowedAndUndecodableRecordsAreSetAsideWithTheReason(t *testing.T) {
	r := newRig(t, 1, nil)
	r.enable(Options{CommitIntervalMillis: hourly})
	first := r.register(`{"name":"n","type":"int"}`)
	r.Put(r.kafka(first+"\x02", monday))
	r.flush()
	second := r.register(`{"name":"n","type":"long"},{"name":"note","type":"string","default":""}`)
	r.Put(r.kafka(first+"\x04", monday), r.kafka(second+"\x06\x04hi", monday), r.kafka(first+"\x08", monday),
		r.kafka(second+"\x06\x7f", monday), r.kafka("\x00\x00\x00\x00\x63\x02", monday),
		r.pulsar(recordtest.NewPulsar("p", 0, monday, []byte("secret")).Encrypt()))
	if s := r.flush(); s.Rows != 4 || s.SetAside != 3 {
		t.Fatalf("the status is %+v", s)
	}
	r.has(r.asideFolder(), span(0, 4, 7)...)
	n, notes := r.values(r.rowsFolder(), "n"), r.values(r.rowsFolder(), "note")
	if !slices.Equal(n, []string{"1", "2", "3", "4"}) || !slices.Equal(notes, []string{"hi"}) {
		t.Fatalf("the columns are %v and %v", n, notes)
	}
	if reasons := strings.Join(r.values(r.asideFolder(), "_reason"), "\n"); !strings.Contains(reasons, "with id 99") || !strings.Contains(reasons, "encrypted") {
		t.Fatalf("the reasons are %s", reasons)
	}
	if table := r.table(); !bytes.Contains(table.Schema, []byte(`"note"`)) || len(table.SetAsideFiles) != 1 || table.MetadataLocation != r.status().MetadataLocation {
		t.Fatalf("the table is %+v", table)
	}
}

func TestRecordCannotShowAnotherSubjectsSchemaInItsTable(t *testing.T) {
	r := newRig(t, 1, nil)
	r.enable(Options{CommitIntervalMillis: hourly})
	r.register(`{"name":"n","type":"int"}`)
	theirs, err := r.Gateway.Schemas().Register(r.Context(), schema.Name{Namespace: r.Name.Namespace, Subject: "pay-value"}, schema.Registration{
		Definition: schema.Definition{Kind: lang.Avro, Text: `{"type":"record","name":"Pay","fields":[{"name":"salary","type":"int"}]}`},
	})
	r.OK(err)
	r.Put(r.kafka(string(schema.AppendPrefix(nil, theirs.ID, lang.Avro))+"\x02", monday))
	if s, table := r.flush(), r.table(); s.SetAside != 1 || bytes.Contains(table.Schema, []byte("salary")) {
		t.Fatalf("the status is %+v, and the schema %s", s, table.Schema)
	}
}

func TestRoundKeepsSchemasByTheirSize(t *testing.T) {
	r := newRig(t, 1, nil)
	const docBytes = 500 << 10
	var prefixes []string
	for i := range maxShapeBytes/lang.Weight(nil, docBytes) + 1 {
		prefixes = append(prefixes, r.register(`{"name":"n","type":"int","doc":"`+strings.Repeat(string(rune('a'+i)), docBytes)+`"}`))
	}
	forgotten := -1
	s, err := newShapes(t.Context(), r.Gateway.Schemas(), schema.OfTopic(r.Name), func() { forgotten++ })
	r.OK(err)
	for _, prefix := range prefixes {
		_, _, err := s.of(&record.Record{Value: []byte(prefix + "\x02")})
		r.OK(err)
	}
	_, _, err = s.of(&record.Record{Value: []byte("\x00\x00\x00\x00\x63\x02")})
	if r.Is(err, schema.ErrUnknown); forgotten != 1 || len(s.known) != 1 {
		t.Fatalf("it has let go %d times, and keeps %d of %d", forgotten, len(s.known), len(prefixes))
	}
}

func (r *rig) compact() {
	r.Helper()
	r.OK(r.Gateway.Compact(r.Context(), r.Record(), 0))
	r.Eventually("it is compacted", func() bool {
		task, err := r.Gateway.CompactionStatus(r.Record(), 0)
		return err == nil && task.State == gateway.TaskSucceeded
	})
}

func TestRetentionAndCompactionWaitForTheExport(t *testing.T) {
	r := newRig(t, 1, nil)
	r.enable(Options{CommitIntervalMillis: hourly})
	r.node.close()
	r.Put(r.keyed("a", "a", "b"), r.keyed("a"))
	r.compact()
	r.Update(func(t *catalog.Topic) {
		t.Overrides.Cleanup, t.Overrides.RetentionBytes = new(metadata.CleanupDelete), new(int64(0))
	})
	hold := r.Partition().Subscriptions().Hold()
	_, err := r.Log().Sweep(t.Context(), hold)
	r.OK(err)
	r.node.open(t)
	r.flush()
	r.has(r.rowsFolder(), span(0, 0, 4)...)
	if hold != 0 || r.held(0) != 4 {
		t.Fatalf("the hold went from %d to %d", hold, r.held(0))
	}
}

func TestEnablingAgainGoesOnAndCountsWhatWasDeletedMeanwhile(t *testing.T) {
	r := newRig(t, 1, nil)
	r.Put(r.keyed("old"), r.keyed("k", "k"))
	_, err := r.Log().DeleteBefore(t.Context(), 1)
	r.OK(err)
	r.compact()
	r.enable(Options{CommitIntervalMillis: hourly})
	if s := r.flush(); s.Missed != 0 {
		t.Fatalf("what went before the export began is counted: %+v", s)
	}
	r.disable()
	r.disable()
	r.Put(r.keyed("x", "y"), r.keyed("a", "a", "b"), r.keyed("c"), r.keyed("c"))
	_, err = r.Log().DeleteBefore(t.Context(), 5)
	r.OK(err)
	r.compact()
	_, err = r.node.Flush(t.Context(), r.Record())
	if r.Is(err, ErrInvalid); r.held(0) != -1 || r.status().State != Disabled || r.status().Missed != 2 {
		t.Fatalf("the hold is at %d, and the status %+v", r.held(0), r.status())
	}
	r.has(r.rowsFolder(), "0/2")

	r.enable(Options{})
	if s := r.flush(); s.Missed != 4 || s.Partitions[0].Missed != 4 || s.CommitIntervalMillis != hourly || r.held(0) != 10 {
		t.Fatalf("the hold is at %d, and the status %+v", r.held(0), s)
	}
	r.has(r.rowsFolder(), "0/2", "0/6", "0/7", "0/9")
}

func TestAddedPartitionsAreFollowed(t *testing.T) {
	r := newRig(t, 1, nil)
	r.enable(Options{CommitIntervalMillis: hourly})
	r.Update(func(t *catalog.Topic) { t.Partitions = 3 })
	r.on(2).Put(r.kafka("1", monday))
	r.flush()
	if r.has(r.rowsFolder(), "2/0"); r.held(1) != 0 {
		t.Fatal("a new partition is not held")
	}
}

func TestDeletedTopicEndsItsExportAndItsSuccessorHasItsOwnTable(t *testing.T) {
	r := newRig(t, 1, nil)
	r.Put(r.kafka("1", monday, monday))
	r.enable(Options{})
	r.flush()
	old := r.rowsFolder()
	_, err := r.Gateway.Catalog().Delete(t.Context(), r.Name)
	r.OK(err)
	r.Eventually("the record is gone", func() bool { return r.node.shelf.Len() == 0 })

	r.Topic = r.Another(catalog.Spec{Name: r.Name})
	r.Put(r.kafka("1", monday))
	_, err = r.node.Status(t.Context(), r.Record())
	r.Is(err, ErrNotFound)
	r.enable(Options{})
	r.flush()
	r.has(old, "0/0", "0/1")
	r.has(r.rowsFolder(), "0/0")
}

func TestAnotherTableNeedsTheExportDisabledAndIsAskedFor(t *testing.T) {
	r := newRig(t, 1, nil)
	r.Put(r.kafka("1", monday))
	r.enable(Options{})
	r.flush()
	old := r.rowsFolder()
	refused := func(o Options) {
		t.Helper()
		_, err := r.node.Enable(t.Context(), r.Record(), o)
		r.Is(err, ErrInvalid)
	}
	refused(Options{NewTable: true})
	refused(Options{FileBytes: 1})
	refused(Options{CommitIntervalMillis: -1})
	r.disable()
	refused(Options{URL: "s3://other"})
	r.enable(Options{NewTable: true})
	if r.flush(); r.rowsFolder() == old {
		t.Fatal("the table is the same")
	}
	r.has(r.rowsFolder(), "0/0")
	r.has(old, "0/0")
}
