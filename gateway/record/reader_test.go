package record

import (
	"bytes"
	"encoding/base64"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/record/recordtest"
	"sluice/internal/id"
)

// decode returns copies of a batch's records.
func decode(t *testing.T, b Batch) (records []Record) {
	t.Helper()
	r, err := Read(b)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	for r.Next() {
		records = append(records, cloneRecord(r.Record))
	}
	return records
}

func cloneRecord(r Record) Record {
	properties := r.Properties
	r.Key, r.Value, r.Properties = bytes.Clone(r.Key), bytes.Clone(r.Value), nil
	for _, p := range properties {
		r.Properties = append(r.Properties, Property{bytes.Clone(p.Name), bytes.Clone(p.Value)})
	}
	return r
}

func randomBytes(rng *rand.Rand) []byte {
	switch rng.IntN(7) {
	case 0:
		return nil
	case 1:
		return []byte{}
	case 2:
		return []byte(binaryPrefix + "text")
	case 3:
		return []byte("é" + strconv.Itoa(rng.IntN(3)))
	}
	b := make([]byte, rng.IntN(1<<rng.IntN(12)))
	for i := range b {
		b[i] = byte(rng.Uint32())
	}
	return b
}

func randomRecords(rng *rand.Rand) []Record {
	records := make([]Record, 1+rng.IntN(8))
	for i := range records {
		r := &records[i]
		r.Offset, r.Key, r.Value = id.Offset(i), randomBytes(rng), randomBytes(rng)
		r.Timestamp = []int64{-1, 0, 1, rng.Int64N(2e12), math.MaxInt64}[rng.IntN(5)]
		for range rng.IntN(1 << rng.IntN(7)) {
			r.Properties = append(r.Properties, Property{append([]byte{}, randomBytes(rng)...), randomBytes(rng)})
		}
	}
	return records
}

func TestKafkaCodecLosesNothingAndAgreesWithKmsg(t *testing.T) {
	for seed := range uint64(200) {
		want := randomRecords(rand.New(rand.NewPCG(seed, 0)))
		builder, times := NewKafkaBuilder(0, 0), []int64{}
		var encoded []byte
		for i, r := range want {
			builder.Add(&r)
			k := kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: r.Timestamp - want[0].Timestamp, Key: r.Key, Value: r.Value}
			for _, p := range r.Properties {
				k.Headers = append(k.Headers, kmsg.Header{Key: string(p.Name), Value: p.Value})
			}
			encoded, times = recordtest.AppendRecord(encoded, k), append(times, r.Timestamp)
		}
		theirs := recordtest.New(nil, times...)
		theirs.Records, theirs.PartitionLeaderEpoch = encoded, 3
		ours := builder.Finish(id.Offset(len(want)), 3)
		if !bytes.Equal(ours.B, theirs.Bytes()) {
			t.Fatalf("seed %d: got\n%x, want\n%x", seed, ours.B, theirs.Bytes())
		}
		ours.Release()

		codecs := recordtest.Codecs()
		payload := theirs.Compress(codecs[seed%uint64(len(codecs))]).Bytes()
		if got := decode(t, Batch{Header: Header{Format: Kafka, Count: int32(len(want))}, Payload: payload}); !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: got\n%+v, want\n%+v", seed, got, want)
		}
	}
}

func TestPulsarCodecLosesOnlyWhatItSays(t *testing.T) {
	undo := func(b []byte) string {
		if encoded, ok := bytes.CutPrefix(b, []byte(binaryPrefix)); ok {
			b, _ = base64.StdEncoding.AppendDecode(nil, encoded)
		}
		return string(b)
	}
	for seed := range uint64(200) {
		for _, want := range randomRecords(rand.New(rand.NewPCG(seed, 1))) {
			want.SchemaVersion = []byte("version!")[:seed%2*8]
			r := cloneRecord(want)
			bound := r.MaxPulsarBytes()
			payload := AppendPulsar(nil, &r, published)
			b, err := ParsePulsar(payload, Limits{MaxBytes: math.MaxInt32}, false)
			var m PulsarMessage
			if err != nil || m.Open(payload) != nil || len(payload) > bound || len(m.Body) == 0 {
				t.Fatalf("seed %d: %d bytes of at most %d: %v", seed, len(payload), bound, err)
			}
			if !m.Batched && m.Hash() != want.PulsarHash() {
				t.Fatalf("seed %d: hash %d, want %d", seed, m.Hash(), want.PulsarHash())
			}
			b.Base = want.Offset
			got := decode(t, b)[0]

			gotProperties, wantProperties := map[string]string{}, map[string]string{}
			for _, p := range got.Properties {
				gotProperties[undo(p.Name)] = undo(p.Value)
			}
			for _, p := range want.Properties {
				wantProperties[string(p.Name)] = string(p.Value)
			}
			if len(got.Properties) != len(wantProperties) || !reflect.DeepEqual(gotProperties, wantProperties) {
				t.Fatalf("seed %d: got %q, want %q", seed, got.Properties, wantProperties)
			}
			if got.Properties, want.Properties = nil, nil; want.Timestamp <= 0 {
				want.Timestamp = published
			}
			if !reflect.DeepEqual(got, want) {
				t.Fatalf("seed %d: got\n%+v, want\n%+v", seed, got, want)
			}
		}
	}
}

func TestWhatCannotBeDecodedIsAccountedFor(t *testing.T) {
	kafka := recordtest.New([]byte("value"), 1, 2, 3)
	whole, zipped := kafka.Bytes(), kafka.Compress(recordtest.Gzip).Bytes()
	pulsar := pulsarBatchOf(3).Bytes()

	crowded := recordtest.New(nil, 1, 1, 1)
	crowded.Records = nil
	for i, headers := range []int{maxProperties, maxProperties + 1, 0} {
		crowded.Records = recordtest.AppendRecord(crowded.Records, kmsg.Record{OffsetDelta: int32(i), Headers: make([]kmsg.Header, headers)})
	}
	const u = Undecodable
	for name, tc := range map[string]struct {
		format  Format
		payload []byte
		want    []Reason
	}{
		"Kafka, no header":  {Kafka, whole[:20], []Reason{u, u, u}},
		"Kafka, cut short":  {Kafka, whole[:len(whole)-3], []Reason{"", "", u}},
		"Kafka, bad gzip":   {Kafka, zipped[:len(zipped)-3], []Reason{u, u, u}},
		"Kafka, crowded":    {Kafka, crowded.Bytes(), []Reason{"", TooLarge, ""}},
		"Pulsar, no header": {Pulsar, pulsar[:5], []Reason{u, u, u}},
		"Pulsar, cut short": {Pulsar, pulsar[:len(pulsar)-3], []Reason{"", "", u}},
		"Pulsar, bad count": {Pulsar, pulsarBatchOf(2).Bytes(), []Reason{u, u, u}},
	} {
		var got []Reason
		for i, r := range decode(t, Batch{Header: Header{Format: tc.format, Base: 10, Count: 3}, Payload: tc.payload}) {
			if got = append(got, r.Placeholder); r.Offset != id.Offset(10+i) || r.Placeholder != "" && (r.Value == nil || len(r.Value)+len(r.Properties) > 0) {
				t.Errorf("%s: record %d is %+v", name, i, r)
			}
		}
		if !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

// Whatever is stored, each record that comes out can be encoded for both protocols.
func FuzzRead(f *testing.F) {
	for _, c := range recordtest.Codecs() {
		f.Add(recordtest.New([]byte("value"), 1, 2).Compress(c).Bytes(), false)
	}
	f.Add(pulsarBatchOf(2).Bytes(), true)
	f.Fuzz(func(t *testing.T, payload []byte, pulsar bool) {
		b := Batch{Header: Header{Format: Kafka, Count: 2}, Payload: payload}
		if pulsar {
			b.Format = Pulsar
		}
		records, builder := decode(t, b), NewKafkaBuilder(0, 0)
		if len(records) == 0 {
			return // an early chunk
		}
		limits := Limits{MaxBytes: math.MaxInt32, MinTimestamp: math.MinInt64, MaxTimestamp: math.MaxInt64}
		for _, r := range records {
			builder.Add(&r)
			if _, err := ParsePulsar(AppendPulsar(nil, &r, published), limits, true); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := ParseKafka(builder.Finish(2, 0).B, limits); err != nil {
			t.Fatal(err)
		}
	})
}
