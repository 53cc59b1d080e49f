package record

import (
	"bytes"
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"sluice/gateway/record/recordtest"
)

type (
	proto   = recordtest.Proto
	message = recordtest.Single
)

const published = 1000

func pulsarOf(value string) *recordtest.Pulsar {
	return recordtest.NewPulsar("p", 7, published, []byte(value))
}

func pulsarBatchOf(n int) *recordtest.Pulsar {
	m := message{Metadata: proto{}.Text(singleKey, "key").Pair(singleProperties, "a", "b"), Value: []byte("value")}
	return pulsarOf("").Batch(slices.Repeat([]message{m}, n)...)
}

func parsePulsar(p *recordtest.Pulsar) (Batch, error) {
	return ParsePulsar(p.Bytes(), Limits{MaxBytes: math.MaxInt32}, true)
}

func eachPulsarCodec(t *testing.T, test func(*testing.T, recordtest.Codec)) {
	for _, c := range recordtest.PulsarCodecs() {
		t.Run(string(c), func(t *testing.T) { test(t, c) })
	}
}

func TestPulsarPayloadIsDescribedAndLeftAsItCame(t *testing.T) {
	named := Producer{Name: "p", Sequence: 7, LastSequence: 7}
	eachPulsarCodec(t, func(t *testing.T, c recordtest.Codec) {
		three := func() *recordtest.Pulsar {
			return pulsarOf("").Batch(message{}, message{Metadata: proto{}.Int(singleEventTime, 2000).Int(singleSequenceID, 9)}, message{}).Compress(c)
		}
		chunks := pulsarOf("in three parts").Compress(c).Chunks("u", 3)
		for name, tc := range map[string]struct {
			p    *recordtest.Pulsar
			want Header
		}{
			"single":           {pulsarOf("v").Compress(c), Header{Count: 1, MaxTimestamp: published, Producer: named}},
			"empty":            {pulsarOf("").Compress(c), Header{Count: 1, MaxTimestamp: published, Producer: named}},
			"early event":      {pulsarOf("v").With(proto{}.Int(metaEventTime, 5)), Header{Count: 1, MaxTimestamp: 5, Producer: named}},
			"delayed":          {pulsarOf("v").With(proto{}.Int(metaDeliverAt, 9000)), Header{Count: 1, MaxTimestamp: published, DeliverAt: 9000, Producer: named}},
			"unknown fields":   {pulsarOf("v").With(proto{}.Text(31, "x").Int(900, 1)), Header{Count: 1, MaxTimestamp: published, Producer: named}},
			"Go's batch":       {three(), Header{Count: 3, MaxTimestamp: 2000, Producer: named}},
			"Java's batch":     {three().With(proto{}.Int(metaHighestSequence, 9)), Header{Count: 3, MaxTimestamp: 2000, Producer: Producer{Name: "p", Sequence: 7, LastSequence: 9}}},
			"highest is lower": {three().With(proto{}.Int(metaHighestSequence, 0)), Header{Count: 3, MaxTimestamp: 2000, Producer: named}},
			"encrypted batch":  {three().Encrypt(), Header{Count: 3, MaxTimestamp: published, Producer: named}},
			"early chunk":      {chunks[1], Header{Count: 1, MaxTimestamp: -1}},
			"last chunk":       {chunks[2], Header{Count: 1, MaxTimestamp: published, Producer: named}},
		} {
			tc.want.Format = Pulsar
			payload := tc.p.Bytes()
			b, err := ParsePulsar(payload, Limits{MaxBytes: 1 << 20}, true)
			if err != nil || b.Header != tc.want {
				t.Errorf("%s: got %+v, %v; want %+v", name, b.Header, err, tc.want)
				continue
			}
			if Stamp(Pulsar, b.Payload, 5, 6); &b.Payload[0] != &payload[0] || !bytes.Equal(payload, tc.p.Bytes()) {
				t.Errorf("%s: the payload was copied or changed", name)
			}
			if b, _ = ParsePulsar(payload, Limits{MaxBytes: 1 << 20}, false); b.Producer != (Producer{}) {
				t.Errorf("%s: without deduplication, got %+v", name, b.Producer)
			}
		}
	})
}

func TestBadPulsarPayloadIsRefused(t *testing.T) {
	with := func(fields proto) *recordtest.Pulsar { return pulsarOf("value").With(fields) }
	holding := func(body string) *recordtest.Pulsar { return pulsarOf(body).With(proto{}.Int(metaCount, 1)) }
	chunk := func(fields proto) *recordtest.Pulsar { return pulsarOf("value").Chunks("u", 2)[0].With(fields) }
	for name, tc := range map[string]struct {
		p    *recordtest.Pulsar
		want error
		says string
	}{
		"no publish time":     {&recordtest.Pulsar{Metadata: proto{}.Text(1, "p").Int(2, 0)}, ErrCorrupt, "required field 3"},
		"no metadata":         {&recordtest.Pulsar{}, ErrCorrupt, "required field 1"},
		"wrong wire type":     {with(proto{}.Int(metaKey, 1)), ErrCorrupt, "field 6 has wire type 0"},
		"field 0":             {with(proto{0, 0}), ErrCorrupt, "not a protocol buffer"},
		"a group":             {with(proto{10<<3 | 3}), ErrCorrupt, "not a protocol buffer"},
		"field cut short":     {with(proto{metaKey<<3 | wireBytes, 5, 'k'}), ErrCorrupt, "not a protocol buffer"},
		"half a property":     {with(proto{}.Text(metaProperties, string(proto{}.Text(1, "name")))), ErrCorrupt, "a property"},
		"half a data key":     {with(proto{}.Text(metaEncryptionKeys, "")), ErrCorrupt, "an encryption key"},
		"marker":              {with(proto{}.Int(metaMarkerType, 0)), ErrInvalid, "marker"},
		"replicated":          {with(proto{}.Text(metaReplicatedFrom, "west")), ErrInvalid, "replication"},
		"unknown codec":       {with(proto{}.Int(metaCompression, 5)), ErrCodec, "5"},
		"no name":             {with(proto{}.Text(metaProducerName, "")), ErrInvalid, "name"},
		"long name":           {with(proto{}.Text(metaProducerName, strings.Repeat("n", MaxProducerName+1))), ErrInvalid, "name"},
		"count of 0":          {pulsarBatchOf(0), ErrInvalid, "counts 0"},
		"negative count":      {with(proto{}.Int(metaCount, -1)), ErrInvalid, "counts -1"},
		"count too high":      {pulsarBatchOf(2).With(proto{}.Int(metaCount, 3)), ErrInvalid, "message 2 of the 3"},
		"count too low":       {pulsarBatchOf(2).With(proto{}.Int(metaCount, 1)), ErrInvalid, "bytes follow"},
		"huge count":          {with(proto{}.Int(metaCount, maxPulsarCount+1)), ErrTooLarge, "counts"},
		"unframed batch":      {holding("value"), ErrInvalid, "ends inside"},
		"no payload size":     {holding("\x00\x00\x00\x00"), ErrInvalid, "required field 3"},
		"payload overruns":    {holding("\x00\x00\x00\x02\x18\x02v"), ErrInvalid, "ends inside"},
		"negative payload":    {holding("\x00\x00\x00\x06\x18\xff\xff\xff\xff\x0f"), ErrInvalid, "negative"},
		"compacted out":       {pulsarOf("").Batch(message{Metadata: proto{}.Int(singleCompactedOut, 1)}), ErrInvalid, "compacted"},
		"bad inner property":  {pulsarOf("").Batch(message{Metadata: proto{}.Text(singleProperties, "")}), ErrInvalid, "a property"},
		"encrypted, too many": {pulsarBatchOf(2).Encrypt().With(proto{}.Int(metaCount, 100)), ErrInvalid, "cannot hold"},
		"encrypted, huge":     {with(proto{}.Int(metaCount, maxEncryptedCount+1).Int(metaCompression, 1).Int(metaUncompressedSize, 1<<30)).Encrypt(), ErrTooLarge, "encrypted"},
		"chunked batch":       {chunk(proto{}.Int(metaCount, 1)), ErrInvalid, "both"},
		"chunk without uuid":  {chunk(proto{}.Text(metaUUID, "")), ErrInvalid, "uuid"},
		"chunk beyond last":   {chunk(proto{}.Int(metaChunkID, 2)), ErrInvalid, "no chunk 2"},
		"chunks of nothing":   {chunk(proto{}.Int(metaChunks, math.MaxInt32)), ErrInvalid, "no chunk 0"},
	} {
		if _, err := parsePulsar(tc.p); !errors.Is(err, tc.want) || !strings.Contains(err.Error(), tc.says) {
			t.Errorf("%s: got %v, want %v saying %q", name, err, tc.want, tc.says)
		}
	}
}

func TestDamagedPulsarPayloadIsRefused(t *testing.T) {
	whole, limits := pulsarBatchOf(2).Bytes(), Limits{MaxBytes: 1 << 20}
	for i := range whole {
		flipped := bytes.Clone(whole)
		flipped[i] ^= 1
		if _, err := ParsePulsar(flipped, limits, false); !errors.Is(err, ErrCorrupt) || errors.Is(err, ErrPulsarChecksum) != (i >= pulsarChecksumAt) {
			t.Errorf("byte %d flipped: got %v", i, err)
		}
		// With a checksum that is true of what is left, too.
		for _, cut := range [][]byte{whole[:i], SealPulsar(nil, whole[min(i, pulsarSizeAt):i])} {
			if _, err := ParsePulsar(cut, limits, false); err == nil {
				t.Errorf("cut at %d: accepted", i)
			}
		}
	}
	if sealed := SealPulsar([]byte("x"), whole[pulsarSizeAt:]); string(sealed) != "x"+string(whole) {
		t.Errorf("sealing gave %x", sealed)
	}
}

func TestPulsarSizeLimitAllowsForMetadata(t *testing.T) {
	limits := Limits{MaxBytes: 5}
	for p, want := range map[*recordtest.Pulsar]error{
		pulsarOf("12345"):  nil,
		pulsarOf("123456"): ErrTooLarge,
		pulsarOf("1").With(proto{}.Text(metaKey, strings.Repeat("k", PulsarSlack))): ErrTooLarge,
	} {
		if _, err := ParsePulsar(p.Bytes(), limits, false); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", p.Body, err, want)
		}
	}
}

func TestPulsarBodyMustInflateToItsSize(t *testing.T) {
	eachPulsarCodec(t, func(t *testing.T, c recordtest.Codec) {
		if c == recordtest.None {
			return // clients neither agree on the size nor use it
		}
		const size = 4 << 20
		bomb := pulsarOf(string(make([]byte, size))).Compress(c)
		for claimed, want := range map[int64]error{
			size: nil, size - 1: ErrInvalid, size + 1: ErrInvalid, 0: ErrInvalid, MaxInflatedBytes + 1: ErrTooLarge,
		} {
			if _, err := parsePulsar(bomb.With(proto{}.Int(metaUncompressedSize, claimed))); !errors.Is(err, want) {
				t.Errorf("claiming %d bytes: got %v, want %v", claimed, err, want)
			}
		}

		payload := bomb.With(proto{}.Int(metaUncompressedSize, 10)).Bytes()
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := ParsePulsar(payload, Limits{MaxBytes: size}, false)
		runtime.ReadMemStats(&after)
		if spent := after.TotalAlloc - before.TotalAlloc; err == nil || spent > size/4 {
			t.Errorf("a bomb gave %v after allocating %d bytes", err, spent)
		}

		junk := pulsarOf("value").Compress(c)
		junk.Body = []byte("\xff\xffnot compressed")
		if _, err := parsePulsar(junk); !errors.Is(err, ErrInvalid) {
			t.Errorf("junk gave %v", err)
		}
	})
}

func TestEmptyBodyAsOtherEncodersCompressIt(t *testing.T) {
	for codec, body := range map[PulsarCompression]string{
		PulsarLZ4: "\x00", PulsarSnappy: "\x00", PulsarZlib: "\x78\x9c\x00\x00\x00\xff\xff", PulsarZstd: "\x28\xb5\x2f\xfd\x20\x00\x01\x00\x00",
	} {
		b, err := parsePulsar(pulsarOf(body).With(proto{}.Int(metaCompression, int64(codec))))
		if err != nil {
			t.Fatalf("codec %d: %v", codec, err)
		}
		if r := decode(t, b)[0]; r.Value == nil || len(r.Value) > 0 || r.Placeholder != "" {
			t.Errorf("codec %d: got %+v", codec, r)
		}
	}
}

func TestMurmur3MatchesItsPublishedValues(t *testing.T) {
	for key, want := range map[string]uint32{
		"": 0, "\x21": 0x72661cf4, "\x21\x43": 0xa0f7b07a, "\x21\x43\x65": 0x7e4a8634, "\x21\x43\x65\x87": 0xf55b516b,
		"The quick brown fox jumps over the lazy dog": 0x2e4ff723,
	} {
		if got := murmur3([]byte(key)); got != want {
			t.Errorf("%q: got %#x, want %#x", key, got, want)
		}
	}
}

func TestHashIsOfTheKeyThatPulsarRoutesBy(t *testing.T) {
	key := proto{}.Text(metaKey, "key")
	for name, tc := range map[string]struct {
		p  *recordtest.Pulsar
		of string
	}{
		"key":             {pulsarOf("v").With(key), "key"},
		"ordering key":    {pulsarOf("v").With(key.Text(metaOrderingKey, "order")), "order"},
		"base64":          {pulsarOf("v").With(proto{}.Text(metaKey, "/wA=").Int(metaKeyBase64, 1)), "\xff\x00"},
		"not base64":      {pulsarOf("v").With(proto{}.Text(metaKey, "?").Int(metaKeyBase64, 1)), "?"},
		"no key":          {pulsarOf("v"), "p-7"},
		"batch":           {pulsarBatchOf(2).With(proto{}.Text(metaKey, "outer")), "outer"},
		"batch of no key": {pulsarBatchOf(2), "p-7"},
	} {
		var m PulsarMessage
		if err := m.Open(tc.p.Bytes()); err != nil || m.Hash() != uint16(murmur3([]byte(tc.of))&math.MaxInt32%65536) {
			t.Errorf("%s: got %d, %v", name, m.Hash(), err)
		}
	}
	if got := stickyHash([]byte{}); got != 1 {
		t.Errorf("a hash of 0 became %d", got)
	}
}

func TestTimesOfPulsarBatches(t *testing.T) {
	at := func(time int64) message { return message{Metadata: proto{}.Int(singleEventTime, time)} }
	b, err := parsePulsar(pulsarOf("").Batch(at(5), at(3000), message{}, at(2000)).Compress(recordtest.LZ4))
	if err != nil {
		t.Fatal(err)
	}
	b.Base, b.AppendTime = 10, 99
	if offset, time, found, err := FindTime(b, 12, 6); offset != 12 || time != published || !found || err != nil {
		t.Errorf("found %d at %d: %v, %v", time, offset, found, err)
	}
	if largest, err := MaxTime(b, 12); largest != 2000 || err != nil {
		t.Errorf("the largest is %d, %v", largest, err)
	}
	if got := PulsarPublishTime(b); got != published {
		t.Errorf("published at %d", got)
	}
	if b.Format = Kafka; PulsarPublishTime(b) != b.AppendTime {
		t.Errorf("a Kafka batch was published at %d", PulsarPublishTime(b))
	}
}

func TestParsingPulsarAllocatesNothingForEachMessage(t *testing.T) {
	eachPulsarCodec(t, func(t *testing.T, c recordtest.Codec) {
		const n = 2000
		payload := pulsarBatchOf(n).Compress(c).Bytes()
		allocs := testing.AllocsPerRun(20, func() {
			if _, err := ParsePulsar(payload, Limits{MaxBytes: 1 << 20}, false); err != nil {
				t.Fatal(err)
			}
		})
		if allocs > n/100 || c == recordtest.None && allocs > 0 {
			t.Errorf("%v allocations for %d messages", allocs, n)
		}
	})
}

// What is accepted must decode, with a placeholder only for a reason that shows in its metadata.
func FuzzParsePulsar(f *testing.F) {
	for _, c := range recordtest.PulsarCodecs() {
		f.Add(pulsarBatchOf(3).Compress(c).Bytes()[pulsarSizeAt:])
	}
	f.Add(pulsarBatchOf(2).Encrypt().Bytes()[pulsarSizeAt:])
	f.Add(pulsarOf("value").With(proto{}.Text(metaKey, "/wA=").Int(metaKeyBase64, 1).Pair(metaProperties, "a", "b")).Chunks("u", 2)[1].Bytes()[pulsarSizeAt:])
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := ParsePulsar(SealPulsar(nil, data), Limits{MaxBytes: 1 << 20}, true)
		if err != nil {
			return
		}
		var m PulsarMessage
		if err := m.Open(b.Payload); err != nil || m.Hash() == 0 {
			t.Fatalf("hash %d, %v", m.Hash(), err)
		}
		if _, err := m.Lists(); err != nil {
			t.Fatal(err)
		}
		records, largest := decode(t, b), int64(-1)
		for _, r := range records {
			if largest = max(largest, r.Timestamp); r.Placeholder == Undecodable {
				t.Fatalf("offset %d is undecodable", r.Offset)
			}
		}
		if largest != b.MaxTimestamp || len(records) != int(b.Count) && !m.EarlyChunk() {
			t.Fatalf("%d records up to time %d in %+v", len(records), largest, b.Header)
		}
	})
}
