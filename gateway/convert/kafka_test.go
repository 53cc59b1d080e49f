package convert

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/record"
	"sluice/gateway/record/recordtest"
)

func TestWhatKafkaSeesOfAPulsarMessage(t *testing.T) {
	// Each row numbers its fields as MessageMetadata does, and then as SingleMessageMetadata does.
	for name, tc := range map[string]struct {
		alone, batched proto
		value, want    string
	}{
		"plain":        {nil, nil, "v", `0 null="v" @1000`},
		"text key":     {proto{}.Text(6, "é"), proto{}.Text(2, "é"), "v", `0 "é"="v" @1000`},
		"empty key":    {proto{}.Text(6, "").Int(17, 1), proto{}.Text(2, "").Int(6, 1), "v", `0 ""="v" @1000`},
		"binary key":   {proto{}.Text(6, "/wA=").Int(17, 1), proto{}.Text(2, "/wA=").Int(6, 1), "v", `0 "\xff\x00"="v" @1000`},
		"false base64": {proto{}.Text(6, "??").Int(17, 1), proto{}.Text(2, "??").Int(6, 1), "v", `0 "??"="v" @1000`},
		"null key":     {proto{}.Text(6, "k").Int(30, 1), proto{}.Text(2, "k").Int(10, 1), "v", `0 null="v" @1000`},
		"ordering key": {proto{}.Text(18, "o"), proto{}.Text(7, "o"), "v", `0 null="v" @1000`},
		"empty value":  {nil, nil, "", `0 null="" @1000`},
		"null value":   {proto{}.Int(25, 1), proto{}.Int(9, 1), "", `0 null=null @1000`},
		"event time":   {proto{}.Int(12, 5), proto{}.Int(5, 5), "v", `0 null="v" @5`},
		"unset time":   {proto{}.Int(12, 0), proto{}.Int(5, 0), "v", `0 null="v" @1000`},
		"delayed":      {proto{}.Int(19, math.MaxInt64), nil, "v", `0 null="v" @1000`},
		"properties": {
			proto{}.Pair(4, "b", "base64:/wA=").Pair(4, "a", "").Pair(4, "b", "2"), proto{}.Pair(1, "b", "base64:/wA=").Pair(1, "a", "").Pair(1, "b", "2"),
			"v", `0 null="v" @1000 b:"base64:/wA=" a:"" b:"2"`,
		},
	} {
		for _, c := range recordtest.PulsarCodecs() {
			// Clients repeat the first message's key and properties outside a batch.
			outer := proto{}.Text(6, "outer").Pair(4, "outer", "x")
			batch := pulsarOf("").With(outer).Batch(single{Metadata: tc.batched, Value: []byte(tc.value)})
			for form, m := range map[string]*recordtest.Pulsar{"alone": pulsarOf(tc.value).With(tc.alone), "batched": batch} {
				log := &memoryLog{t: t}
				log.pulsar(m.Compress(c))
				if got, _ := fetch(t, New(Config{}), log.read(0)); show(got) != tc.want {
					t.Errorf("%s, %s, %s: got %s, want %s", name, form, c, show(got), tc.want)
				}
			}
		}
	}
}

func TestMixedLogKeepsItsOffsetsAndKafkaBatchesAreNotCopied(t *testing.T) {
	log, c := &memoryLog{t: t}, New(Config{})
	log.pulsar(pulsarOf("").Batch(single{Value: []byte("a")}, single{Metadata: proto{}.Int(5, 9), Value: []byte("b")}))
	stored := log.kafka(recordtest.Gzip, kmsg.Record{Value: []byte("c")})
	log.pulsar(pulsarOf("d"))
	got, next := fetch(t, c, log.read(0))
	if want := `0 null="a" @1000; 1 null="b" @9; 2 null="c" @0; 3 null="d" @1000`; show(got) != want || next != 4 || got[3].LeaderEpoch != 3 {
		t.Errorf("got %s and then %d, want %s", show(got), next, want)
	}
	out, _ := c.Kafka(t.Context(), log.read(0))
	defer out.Release()
	if !out.Shared || &out.List[1].Payload[0] != &stored.Payload[0] {
		t.Error("the Kafka batch was copied")
	}
}

func TestEncryptedMessagesArePlaceholders(t *testing.T) {
	log, clear := &memoryLog{t: t}, proto{}.Text(6, "k").Pair(4, "a", "b").Int(12, 5)
	log.pulsar(pulsarOf("secret").With(clear).Compress(recordtest.LZ4).Encrypt())
	log.pulsar(pulsarOf("").With(clear).Batch(single{}, single{}).Encrypt())
	log.pulsar(pulsarOf("secret").Encrypt().Chunks("u", 2)...)
	const mark = ` sluice.placeholder:"encrypted"`
	want := `0 "k"="" @5 a:"b"` + mark + `; 1 null="" @1000` + mark + `; 2 null="" @1000` + mark + `; 4 null="" @1000` + mark
	if got, _ := fetch(t, New(Config{}), log.read(0)); show(got) != want {
		t.Errorf("got  %s\nwant %s", show(got), want)
	}
}

func TestConvertedBytesCountAgainstTheLimit(t *testing.T) {
	log, c := &memoryLog{t: t}, New(Config{})
	for range 3 {
		log.pulsar(pulsarOf(strings.Repeat("v", 10_000)).Compress(recordtest.Zstd))
	}
	for _, tc := range []struct {
		maxBytes   int
		atLeastOne bool
		want       int
	}{{25_000, false, 2}, {10_000, false, 0}, {1000, false, 0}, {0, true, 1}, {15_000, true, 1}} {
		read := log.read(0)
		read.MaxBytes, read.AtLeastOne = tc.maxBytes, tc.atLeastOne
		if got, _ := fetch(t, c, read); len(got) != tc.want {
			t.Errorf("%+v: got %d records", tc, len(got))
		}
	}
}

func TestNewerFormatIsAnErrorOnlyOnceItIsReached(t *testing.T) {
	log, c := &memoryLog{t: t}, New(Config{})
	log.pulsar(pulsarOf("v"))
	newer := log.add(record.Batch{Header: record.Header{Format: 9, Count: 1}}, nil)
	if got, _ := fetch(t, c, log.read(0)); len(got) != 1 {
		t.Errorf("got %s", show(got))
	}
	_, errKafka := c.Kafka(t.Context(), log.read(1))
	_, _, errPulsar := c.Pulsar().Split(log.read(1).ID, newer, time.Now(), nil)
	for _, err := range []error{errKafka, errPulsar} {
		if err == nil || !strings.Contains(err.Error(), "format 9") {
			t.Errorf("got %v", err)
		}
	}
}

func TestChunkedMessageIsWholeAtItsLastChunk(t *testing.T) {
	const whole, lost = ` "k"="one two three" @1000`, ` "k"="" @1000 sluice.placeholder:`
	for _, codec := range recordtest.PulsarCodecs() {
		message := func(value string) *recordtest.Pulsar {
			return pulsarOf(value).With(proto{}.Text(6, "k")).Compress(codec)
		}
		a, b, other := message("one two three").Chunks("a", 3), message("1 2").Chunks("b", 2), pulsarOf("x")
		namesake := message("ONE TWO THREE").Chunks("a", 3)
		short := *a[1]
		short.Body = short.Body[1:]
		type messages = []*recordtest.Pulsar
		for name, tc := range map[string]struct {
			log  messages
			want string
		}{
			"in order":       {a, "2" + whole},
			"interleaved":    {messages{a[0], b[0], other, a[1], b[1], a[2]}, `2 null="x" @1000; 4 "k"="1 2" @1000; 5` + whole},
			"sent again":     {messages{a[0], a[1], a[0], a[1], a[1], a[2]}, "5" + whole},
			"uuid reused":    {messages{namesake[0], namesake[1], a[0], a[1], a[2]}, "4" + whole},
			"first missing":  {a[1:], "1" + lost + `"missing-chunks"`},
			"middle missing": {messages{a[0], a[0], a[2]}, "2" + lost + `"missing-chunks"`},
			"wrong total":    {messages{a[0], &short, a[2]}, "2" + lost + `"missing-chunks"`},
			"not zlib":       {message("one").With(proto{}.Int(8, 2).Int(9, 99)).Chunks("c", 2), "1" + lost + `"undecodable"`},
			"too large":      {messages{message("one").Chunks("c", 2)[1].With(proto{}.Int(28, record.MaxInflatedBytes+1))}, "0" + lost + `"too-large"`},
		} {
			log := &memoryLog{t: t}
			log.pulsar(tc.log...)
			if got, next := fetch(t, New(Config{}), log.read(0)); show(got) != tc.want || next != int64(log.end) {
				t.Errorf("%s, %s: got %s and then %d, want %s", name, codec, show(got), next, tc.want)
			}
		}
	}
}

func TestEarlyChunksAloneMoveTheClientOn(t *testing.T) {
	log, c := &memoryLog{t: t}, New(Config{})
	log.pulsar(pulsarOf("v"))
	log.pulsar(pulsarOf("one two three").Chunks("a", 4)[:3]...)
	if got, next := fetch(t, c, log.read(0)); len(got) != 1 || next != 1 {
		t.Errorf("got %s and then %d", show(got), next)
	}
	if got, next := fetch(t, c, log.read(1)); len(got) != 0 || next != 4 {
		t.Errorf("got %s and then %d", show(got), next)
	}
	out, _ := c.Kafka(t.Context(), log.read(1))
	defer out.Release()
	var empty kmsg.RecordBatch
	if err := empty.ReadFrom(out.List[0].Payload); err != nil || len(out.List) != 1 || empty.PartitionLeaderEpoch != 3 {
		t.Errorf("got %+v, %v", empty, err)
	}
}

func TestSearchForChunksIsBounded(t *testing.T) {
	for between, want := range map[int]string{200: "one two", maxSearchBytes>>20 + 300: ""} {
		log, chunks := &memoryLog{t: t}, pulsarOf("one two").Chunks("a", 2)
		log.pulsar(chunks[0])
		filler := log.pulsar(pulsarOf(string(make([]byte, 1<<20))))
		for range between {
			log.add(filler, nil)
		}
		last := log.pulsar(chunks[1])
		if got, _ := fetch(t, New(Config{}), log.read(last.Base)); string(got[0].Value) != want {
			t.Errorf("with %d MiB between: got %s", between, show(got))
		}
	}
}

func TestChunksThatCannotBeReadNowAreNotCalledMissing(t *testing.T) {
	log, c := &memoryLog{t: t}, New(Config{})
	log.pulsar(pulsarOf("one two").Chunks("a", 2)...)
	down := errors.New("the bookies are down")
	log.beforeRead = func() error { return down }
	if _, err := c.Kafka(t.Context(), log.read(1)); !errors.Is(err, down) {
		t.Errorf("got %v", err)
	}
	log.beforeRead = nil
	if got, _ := fetch(t, c, log.read(1)); string(got[0].Value) != "one two" {
		t.Errorf("got %s", show(got))
	}

	// Out of range would make the client give up an offset that is good.
	log.beforeRead = func() error { log.start = 1; return nil }
	if got, _ := fetch(t, New(Config{}), log.read(1)); !strings.Contains(show(got), "missing-chunks") {
		t.Errorf("trimmed during the search: got %s", show(got))
	}
}

func TestConvertingForKafkaAllocatesNothingForEachRecord(t *testing.T) {
	const n = 2000
	m := single{Metadata: proto{}.Text(2, "/wA=").Int(6, 1).Pair(1, "a", "b"), Value: []byte("value")}
	for _, codec := range recordtest.PulsarCodecs() {
		log, c := &memoryLog{t: t}, New(Config{CacheBytes: 1})
		log.pulsar(pulsarOf("").Batch(slices.Repeat([]single{m}, n)...).Compress(codec))
		allocs := testing.AllocsPerRun(20, func() {
			out, err := c.Kafka(t.Context(), log.read(0))
			if err != nil || out.Bytes < n {
				t.Fatal(out.Bytes, err)
			}
			out.Release()
		})
		if allocs > n/50 {
			t.Errorf("%s: %v allocations for %d records", codec, allocs, n)
		}
	}
}
