package record

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/record/recordtest"
	"sluice/internal/id"
)

const storedAt = 100

func storedKafka(t testing.TB, b *recordtest.Batch) Batch {
	t.Helper()
	batch, err := ParseKafka(b.Bytes(), Limits{MaxBytes: math.MaxInt32, MinTimestamp: math.MinInt64, MaxTimestamp: math.MaxInt64})
	if err != nil {
		t.Fatal(err)
	}
	batch.Base = storedAt
	Stamp(Kafka, batch.Payload, storedAt, 3)
	return batch
}

func storedPulsar(t testing.TB, p *recordtest.Pulsar) Batch {
	t.Helper()
	batch, err := parsePulsar(p)
	if err != nil {
		t.Fatal(err)
	}
	batch.Base = storedAt
	return batch
}

func showKeys(b Batch) string {
	var shown []string
	readable := Keys(b, func(k *Keyed) {
		s := fmt.Sprintf("%d:%q", k.Offset-storedAt, k.Key)
		switch {
		case k.Key == nil:
			s = fmt.Sprintf("%d:none", k.Offset-storedAt)
		case k.Tombstone:
			s += "†"
		case k.Chunk.Count > 0:
			s += fmt.Sprintf("(%s %d/%d)", k.Chunk.Message, k.Chunk.Index, k.Chunk.Count)
		}
		shown = append(shown, s)
	})
	if !readable {
		shown = append(shown, "unreadable")
	}
	return strings.Join(shown, " ")
}

func TestKeysAreTheSameWhicheverProtocolWroteThem(t *testing.T) {
	v, key := []byte("v"), func(k string) proto { return proto{}.Text(singleKey, k) }
	outer := func(value, k string) *recordtest.Pulsar { return pulsarOf(value).With(proto{}.Text(metaKey, k)) }
	flagged := func(attributes int16) Batch {
		b := recordtest.Of(1, kmsg.Record{Key: v, Value: v})
		stored := storedKafka(t, b)
		b.Attributes = attributes
		stored.Payload = b.Bytes()
		return stored
	}
	damaged := func(b Batch) Batch { b.Payload[len(b.Payload)-1]++; return b }
	cut := pulsarBatchOf(2)
	cut.Body = cut.Body[:len(cut.Body)-1]

	for want, b := range map[string]Batch{
		`0:"a" 1:"\xff" 2:none 3:"" 4:"a"† 5:"empty" 6:none`: storedKafka(t, recordtest.Of(1,
			kmsg.Record{Key: []byte("a"), Value: v}, kmsg.Record{Key: []byte{0xff}, Value: v}, kmsg.Record{Value: v}, kmsg.Record{Key: []byte{}, Value: v},
			kmsg.Record{Key: []byte("a")}, kmsg.Record{Key: []byte("empty"), Value: []byte{}}, kmsg.Record{})),
		`0:"a" 1:"\xff" 2:none 3:"" 4:"a"† 5:"empty"† 6:none`: storedPulsar(t, outer("", "not a message's").Batch(
			message{Metadata: key("a"), Value: v}, message{Metadata: key("/w==").Int(singleKeyBase64, 1), Value: v}, message{Value: v}, message{Metadata: key(""), Value: v},
			message{Metadata: key("a").Int(singleNullValue, 1)}, message{Metadata: key("empty")}, message{Metadata: key("a").Int(singleNullKey, 1)})),
		`0:"\xff"`:            storedPulsar(t, outer("v", "/w==").With(proto{}.Int(metaKeyBase64, 1))),
		`0:"compressed"†`:     storedPulsar(t, outer("", "compressed").Compress(recordtest.Zlib)),
		`0:"secret"`:          storedPulsar(t, outer("v", "secret").Encrypt()),
		`0:"no size"`:         storedPulsar(t, outer("", "no size").Encrypt()),
		`0:"secret"†`:         storedPulsar(t, outer("", "secret").Compress(recordtest.Zlib).Encrypt()),
		`0:"big"(u 0/2)`:      storedPulsar(t, outer("value", "big").Chunks("u", 2)[0]),
		`0:"big"(u 1/2)`:      storedPulsar(t, outer("value", "big").Chunks("u", 2)[1]),
		"":                    flagged(controlBit | transactionalBit),
		`0:"v"`:               flagged(transactionalBit),
		"unreadable: secret":  storedPulsar(t, pulsarBatchOf(2).With(proto{}.Text(metaKey, "key")).Encrypt()),
		"unreadable: kafka":   damaged(flagged(0)),
		"unreadable: pulsar":  damaged(storedPulsar(t, pulsarBatchOf(2))),
		"unreadable: cut":     {Header: Header{Format: Pulsar, Count: 2}, Payload: cut.Bytes()},
		"unreadable: unknown": {Header: Header{Format: 99, Count: 1}, Payload: v},
	} {
		unreadable := strings.HasPrefix(want, "unreadable")
		if got := showKeys(b); got != want && (!unreadable || got != "unreadable") {
			t.Errorf("got %s, want %s", got, want)
		}
		if kept, some := new(Sieve).Filter(b, func(*Keyed) bool { return false }); some != (unreadable || want == "") || some && !reflect.DeepEqual(kept, b) {
			t.Errorf("%s: keeping no record left %+v", want, kept)
		}
	}
}

// thinUntilGone takes random records out of a batch until none is left, and has each state checked.
func thinUntilGone(t *testing.T, rng *rand.Rand, s *Sieve, b Batch, check func(Batch, []Record)) {
	t.Helper()
	for want := decode(t, b); ; {
		before := len(want)
		want = slices.DeleteFunc(want, func(Record) bool { return rng.IntN(3) == 0 })
		kept, some := s.Filter(b, func(k *Keyed) bool {
			return slices.ContainsFunc(want, func(r Record) bool { return r.Offset == k.Offset })
		})
		if some != (len(want) > 0) {
			t.Fatalf("%d records should be left, and some is %v", len(want), some)
		} else if !some {
			return
		}
		if len(want) == before {
			if !reflect.DeepEqual(kept.Header, b.Header) || &kept.Payload[0] != &b.Payload[0] {
				t.Fatal("a batch that lost nothing was made again")
			}
			continue
		}
		header := b.Header
		header.Format, header.MaxTimestamp = kept.Format, noTimestamp
		for _, r := range want {
			header.MaxTimestamp = max(header.MaxTimestamp, r.Timestamp)
		}
		if got := decode(t, kept); !reflect.DeepEqual(got, want) || kept.Header != header || int(Held(kept)) != len(want) {
			t.Fatalf("got %+v with %+v, want %+v with %+v", kept.Header, got, header, want)
		}
		if offset, _, _, err := FindTime(kept, 0, 0); offset != want[0].Offset || err != nil {
			t.Fatalf("the first record by time is at %d, %v, want %d", offset, err, want[0].Offset)
		}
		check(kept, want)
		b, b.Payload = kept, bytes.Clone(kept.Payload)
	}
}

func TestThinnedKafkaBatchIsWhatKafkasCleanerWouldLeave(t *testing.T) {
	eachCodec(t, func(t *testing.T, c recordtest.Codec) {
		var s Sieve
		rng := rand.New(rand.NewPCG(1, 2))
		for range 10 {
			records := make([]kmsg.Record, 1+rng.IntN(150))
			for i := range records {
				records[i] = kmsg.Record{
					TimestampDelta64: rng.Int64N(1000), Key: randomBytes(rng), Value: randomBytes(rng),
					Headers: []kmsg.Header{{Key: "h", Value: randomBytes(rng)}},
				}
			}
			b := storedKafka(t, recordtest.Of(5000, records...).From(9, 2, 40).Compress(c))
			thinUntilGone(t, rng, &s, b, func(kept Batch, want []Record) {
				part, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &kmsg.FetchResponseTopicPartition{RecordBatches: kept.Payload}, kgo.DefaultDecompressor(), nil)
				if part.Err != nil || len(part.Records) != len(want) || next != int64(b.End()) {
					t.Fatalf("a client reads %d of %d records and goes to %d: %v", len(part.Records), len(want), next, part.Err)
				}
				for i, r := range part.Records {
					if id.Offset(r.Offset) != want[i].Offset || r.Timestamp.UnixMilli() != want[i].Timestamp || !bytes.Equal(r.Value, want[i].Value) ||
						r.ProducerID != 9 || r.ProducerEpoch != 2 || r.LeaderEpoch != 3 {
						t.Fatalf("a client reads %+v, want %+v", r, want[i])
					}
				}
				k := kafkaBatch(kept.Payload)
				if k.codec() != kafkaBatch(b.Payload).codec() || bytes.HasPrefix(k[recordsAt:], []byte(xerialMagic)) != (c == recordtest.Xerial) ||
					KafkaProducer(k) != b.Producer || k.int64(maxTimestampAt) != kept.MaxTimestamp {
					t.Fatalf("the header is now %x", k[:recordsAt])
				}
			})
		}
	})
}

func TestSurvivorOfAPulsarBatchKeepsAllThatItsProducerSaid(t *testing.T) {
	eachPulsarCodec(t, func(t *testing.T, c recordtest.Codec) {
		var s Sieve
		rng := rand.New(rand.NewPCG(3, 4))
		for range 10 {
			messages := make([]message, 1+rng.IntN(40))
			for i := range messages {
				messages[i] = message{Value: randomBytes(rng), Metadata: proto{}.Text(singleKey, "/w==").Int(singleKeyBase64, int64(i%2)).
					Text(singleOrderingKey, fmt.Sprint("order", i)).Int(singleSequenceID, int64(2*i)).Int(singleEventTime, rng.Int64N(3)*2000).
					Pair(singleProperties, "a", "b").Pair(singleProperties, "n", fmt.Sprint(i))}
				if messages[i].Value == nil {
					messages[i].Metadata = messages[i].Metadata.Int(singleNullValue, 1)
				}
			}
			outer := proto{}.Text(metaSchemaVersion, "v1").Text(metaKey, "the first message's").Pair(metaProperties, "the first", "message's")
			thinUntilGone(t, rng, &s, storedPulsar(t, pulsarOf("").With(outer).Batch(messages...).Compress(c)), func(kept Batch, want []Record) {
				if kept.Format != Thinned || PulsarPublishTime(kept) != published || bytes.Contains(kept.Payload, []byte("the first")) {
					t.Fatalf("the batch is now %+v", kept)
				}
				for i, survivor := range survivors(t, kept) {
					var m PulsarMessage
					n := want[i].Offset - storedAt
					b, err := ParsePulsar(survivor.Data, Limits{MaxBytes: math.MaxInt32}, false)
					b.Base = want[i].Offset
					if err != nil || m.Open(survivor.Data) != nil || !reflect.DeepEqual(decode(t, b), want[i:i+1]) {
						t.Fatalf("survivor %d is %q, %v, want %+v", n, survivor.Data, err, want[i])
					}
					if string(m.ProducerName) != "p" || m.PublishTime != published || string(m.SchemaVersion) != "v1" || m.SequenceID != int64(2*n) ||
						survivor.Hash != stickyHash(fmt.Append(nil, "order", n)) || m.Batched != (len(want[i].Value) == 0) {
						t.Fatalf("survivor %d has %+v", n, m)
					}
				}
			})
		}
	})
}

func survivors(t *testing.T, b Batch) (messages []Message) {
	r, err := Read(b)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	for r.Next() && r.Record.Placeholder == "" {
		var m Message
		if m.Data, m.Hash = r.AppendSurvivor(nil); len(m.Data) > r.MaxSurvivorBytes() {
			t.Errorf("a survivor takes %d bytes of at most %d", len(m.Data), r.MaxSurvivorBytes())
		}
		messages = append(messages, m)
	}
	return messages
}

func FuzzFilter(f *testing.F) {
	odd := func(k *Keyed) bool { return k.Offset%2 == 1 }
	thinned, _ := new(Sieve).Filter(storedPulsar(f, pulsarBatchOf(9)), odd)
	for _, b := range []Batch{thinned, storedPulsar(f, pulsarBatchOf(3).Compress(recordtest.LZ4)), storedKafka(f, recordtest.New([]byte("v"), 1, 2, 3))} {
		f.Add(uint8(b.Format), uint8(b.Count), b.Payload)
	}
	f.Fuzz(func(t *testing.T, format, count uint8, payload []byte) {
		b := Batch{Header: Header{Format: Format(format), Count: int32(count)}, Payload: bytes.Clone(payload)}
		if _, p := b.pulsar(); len(p) >= pulsarSizeAt {
			endPulsar(p)
		} else if b.Format == Kafka && len(payload) >= recordsAt {
			recordtest.Seal(b.Payload)
		}
		if b.Format == Thinned {
			survivors(t, b)
		}
		var want, got []id.Offset
		Keys(b, func(k *Keyed) {
			if odd(k) {
				want = append(want, k.Offset)
			}
		})
		kept, _ := new(Sieve).Filter(b, odd)
		Keys(kept, func(k *Keyed) { got = append(got, k.Offset) })
		if !slices.Equal(got, want) || len(got) > 0 && got[len(got)-1] >= b.End() {
			t.Fatalf("got offsets %v, want %v", got, want)
		}
	})
}
