package convert

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/record"
	"sluice/gateway/record/recordtest"
	"sluice/internal/id"
)

func split(t *testing.T, v PulsarView, b record.Batch) []record.Message {
	t.Helper()
	messages, buffer, err := v.Split(id.Log{}, b, time.Now(), nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(buffer.Release)
	return messages
}

func TestWhatPulsarSeesOfAKafkaRecord(t *testing.T) {
	v := []byte("v")
	plain := func(fields proto) *recordtest.Pulsar {
		return recordtest.NewPulsar("sluice", 1, appended, v).With(fields)
	}
	batchOfOne := func(fields proto) *recordtest.Pulsar {
		p := plain(proto{}.Int(11, 1))
		p.Body = append([]byte{0, 0, 0, byte(len(fields))}, fields...)
		return p
	}
	headers := func(h ...kmsg.Header) kmsg.Record { return kmsg.Record{Value: v, Headers: h} }
	pair := func(name, value string) kmsg.Header { return kmsg.Header{Key: name, Value: []byte(value)} }
	for name, tc := range map[string]struct {
		record kmsg.Record
		want   *recordtest.Pulsar
	}{
		"null key":    {kmsg.Record{Value: v}, plain(nil)},
		"empty key":   {kmsg.Record{Key: []byte{}, Value: v}, plain(proto{}.Text(6, ""))},
		"text key":    {kmsg.Record{Key: []byte("é"), Value: v}, plain(proto{}.Text(6, "é"))},
		"binary key":  {kmsg.Record{Key: []byte{0xff, 0}, Value: v}, plain(proto{}.Text(6, "/wA=").Int(17, 1))},
		"timestamp":   {kmsg.Record{TimestampDelta64: 42, Value: v}, plain(proto{}.Int(12, 42))},
		"no time":     {kmsg.Record{TimestampDelta64: -1, Value: v}, plain(nil)},
		"empty value": {kmsg.Record{Value: []byte{}}, batchOfOne(proto{}.Int(3, 0).Int(8, 1))},
		"null value": {
			kmsg.Record{Key: []byte{0xff, 0}, TimestampDelta64: 42, Headers: []kmsg.Header{pair("a", "b")}},
			batchOfOne(proto{}.Pair(1, "a", "b").Text(2, "/wA=").Int(6, 1).Int(5, 42).Int(3, 0).Int(8, 1).Int(9, 1)),
		},
		"repeated header": {headers(pair("a", "1"), pair("b", "2"), pair("a", "3")), plain(proto{}.Pair(4, "b", "2").Pair(4, "a", "3"))},
		"null header":     {headers(kmsg.Header{Key: "a"}), plain(proto{}.Pair(4, "a", ""))},
		"binary header":   {headers(pair("\xfe", "\xff\x00")), plain(proto{}.Pair(4, "base64:/g==", "base64:/wA="))},
		"prefixed header": {headers(pair("a", "base64:")), plain(proto{}.Pair(4, "a", "base64:YmFzZTY0Og=="))},
	} {
		for _, codec := range recordtest.Codecs() {
			log := &memoryLog{t: t}
			got := split(t, New(Config{}).Pulsar(), log.kafka(codec, kmsg.Record{}, tc.record))
			if len(got) != 2 || got[1].Offset != 1 || got[1].Count != 1 || !bytes.Equal(got[1].Data, tc.want.Bytes()) {
				t.Errorf("%s, %s: got %+v, want %v", name, codec, got, tc.want.Bytes())
			}
		}
	}
}

func TestAKeyHasOneHashWhicheverProtocolWroteIt(t *testing.T) {
	log, view := &memoryLog{t: t}, New(Config{}).Pulsar()
	kafka := split(t, view, log.kafka(recordtest.None, kmsg.Record{Key: []byte("k")}, kmsg.Record{Key: []byte{0xff, 0}}, kmsg.Record{}, kmsg.Record{}))
	for i, key := range []proto{proto{}.Text(6, "k"), proto{}.Text(6, "/wA=").Int(17, 1)} {
		if got := split(t, view, log.pulsar(pulsarOf("v").With(key)))[0].Hash; got != kafka[i].Hash {
			t.Errorf("key %d: %d from Pulsar and %d from Kafka", i, got, kafka[i].Hash)
		}
	}
	if kafka[0].Hash == kafka[1].Hash || kafka[2].Hash == kafka[3].Hash {
		t.Errorf("the records are not spread: %+v", kafka)
	}
}

func TestPulsarBatchIsOneMessageAndCostsNothing(t *testing.T) {
	log, view := &memoryLog{t: t}, New(Config{}).Pulsar()
	log.pulsar(pulsarOf("v"))
	b := log.pulsar(pulsarOf("").Batch(single{}, single{}).Compress(recordtest.Zstd))
	if got := split(t, view, b); len(got) != 1 || got[0].Offset != 1 || got[0].Count != 2 || got[0].Chunks != 0 || got[0].LastChunk || &got[0].Data[0] != &b.Payload[0] {
		t.Errorf("got %+v", got)
	}

	var chunks []record.Message
	for _, p := range append(pulsarOf("one two").Chunks("a", 2), pulsarOf("one two").Chunks("b", 2)[0]) {
		chunks = append(chunks, split(t, view, log.pulsar(p))...)
	}
	if first, last := chunks[0], chunks[1]; first.Chunks == 0 || first.Chunks != last.Chunks || first.Chunks == chunks[2].Chunks ||
		first.LastChunk || !last.LastChunk || first.Hash != last.Hash {
		t.Errorf("got %+v", chunks)
	}

	log.pulsar(pulsarOf("v").With(proto{}.Text(6, "/wA=").Int(17, 1).Pair(4, "a", "b")))
	dst := make([]record.Message, 0, 1)
	for _, b := range log.batches {
		if allocs := testing.AllocsPerRun(10, func() { _, _, _ = view.Split(id.Log{}, b, time.Now(), dst) }); allocs > 0 {
			t.Errorf("offset %d: %v allocations", b.Base, allocs)
		}
	}
}

func TestRecordTooLargeForAFrameIsAPlaceholder(t *testing.T) {
	const limit = 100_000
	k, fits, huge := []byte("k"), make([]byte, limit), make([]byte, limit+record.PulsarSlack)
	small, big := []kmsg.Header{{Key: "a", Value: k}}, []kmsg.Header{{Key: "a", Value: huge}}
	log, c := &memoryLog{t: t}, New(Config{})
	b := log.kafka(recordtest.LZ4,
		kmsg.Record{Key: k, Value: fits, Headers: small}, kmsg.Record{Key: k, Value: huge, Headers: small},
		kmsg.Record{Key: k, Value: k, Headers: big}, kmsg.Record{Key: huge, Value: k, Headers: small}, kmsg.Record{Value: make([]byte, len(huge)+1)})

	roomy, seen := split(t, c.Pulsar(), b), &memoryLog{t: t}
	for i, m := range split(t, c.Pulsar().Limit(limit), b) {
		if len(m.Data) > limit+record.PulsarSlack || m.Hash != roomy[i].Hash || len(roomy[i].Data) < limit {
			t.Errorf("message %d has %d bytes, and with no limit %d", i, len(m.Data), len(roomy[i].Data))
		}
		seen.add(record.ParsePulsar(m.Data, anything, false))
	}
	const mark = ` sluice.placeholder:"too-large"`
	want := `0 "k"=(100000 bytes) @5000 a:"k"; 1 "k"="" @5000 a:"k"` + mark + `; 2 "k"="" @5000` + mark + `; 3 null="" @5000` + mark + `; 4 null="" @5000` + mark
	if got, _ := fetch(t, c, seen.read(0)); show(got) != want {
		t.Errorf("got  %s\nwant %s", show(got), want)
	}
}

func TestConvertingForPulsarAllocatesNothingForEachRecord(t *testing.T) {
	const n = 2000
	headers := []kmsg.Header{{Key: "a"}, {Key: "a", Value: []byte{0xff}}}
	records := slices.Repeat([]kmsg.Record{{Key: []byte{0xff}, Value: []byte("value"), Headers: headers}, {}}, n/2)
	for _, codec := range recordtest.Codecs() {
		b, view := (&memoryLog{t: t}).kafka(codec, records...), New(Config{CacheBytes: 1}).Pulsar()
		dst := make([]record.Message, 0, n)
		allocs := testing.AllocsPerRun(20, func() {
			got, buffer, err := view.Split(id.Log{}, b, time.Now(), dst)
			if err != nil || len(got) != n {
				t.Fatal(len(got), err)
			}
			buffer.Release()
		})
		if allocs > n/50 {
			t.Errorf("%s: %v allocations for %d records", codec, allocs, n)
		}
	}
}

func TestDescribeShowsMetadataAndTheUncompressedBody(t *testing.T) {
	fields := proto{}.Text(6, "k").Pair(4, "a", "b").Text(7, "west").Int(12, 5).Text(16, "s")
	for _, codec := range recordtest.PulsarCodecs() {
		d, err := Describe(pulsarOf("value").With(fields).Compress(codec).Bytes())
		got := fmt.Sprintf("%s %d %d %d %s %s %s %s %v %s", d.ProducerName, d.SequenceID, d.PublishTime, d.EventTime, d.Key, d.Properties, d.ReplicateTo, d.SchemaVersion, d.Batched, d.Body)
		if want := "p 7 1000 5 k [{a b}] [west] s false value"; got != want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", codec, got, err, want)
		}
	}

	const encryptionKeys = 13
	secret := pulsarOf("value").Compress(recordtest.LZ4).Encrypt().With(proto{}.Text(encryptionKeys, string(proto{}.Text(1, "n").Text(2, "v").Pair(3, "a", "b"))))
	d, err := Describe(secret.Bytes())
	if err != nil || !d.Encrypted || !bytes.Equal(d.Body, secret.Body) || !strings.HasSuffix(fmt.Sprintf("%s", d.EncryptionKeys), "{n v [{a b}]}]") {
		t.Errorf("got %+v, %v", d, err)
	}
	for _, bad := range [][]byte{nil, pulsarOf("value").With(proto{}.Int(8, 3).Int(9, 5)).Bytes(), pulsarOf("v").With(proto{}.Text(4, "")).Bytes()} {
		if _, err := Describe(bad); err == nil {
			t.Errorf("%x was described", bad)
		}
	}
}
