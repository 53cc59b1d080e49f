package migrate

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"sluice/gateway/record"
	"sluice/geo/migrate/source"
	"sluice/internal/id"
)

func TestStraysAreTheBatchesThatNoAnswerClaims(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		now := time.Unix(1000, 0)
		s, want, late := strays{since: now}, id.Offset(0), []id.Offset{}
		for base := range id.Offset(rapid.IntRange(1, 20).Draw(t, "batches")) {
			switch rapid.SampledFrom([]string{"stray", "answered first", "copied first"}).Draw(t, "kind") {
			case "stray":
				want = base + 1
			case "answered first":
				s.claim(base)
			default:
				late = append(late, base)
			}
			s.see(sighting{base, base + 1, now}, len(late) > 0)
			if rapid.Bool().Draw(t, "answers come") {
				for _, base := range late {
					s.claim(base)
				}
				late = nil
			}
			if end, _ := s.last(now, true); end > want {
				t.Fatalf("the forwarded batch before %d was taken for a stray", end)
			}
		}
		for _, base := range late {
			s.claim(base)
		}
		if end, _ := s.last(now, false); end != want {
			t.Fatalf("the last stray ends at %d, want %d", end, want)
		}
	})
}

func TestOneBurstOfStraysProvesNoProducer(t *testing.T) {
	s, began := suspects{}, time.Now()
	for _, look := range []struct {
		after        time.Duration
		end          id.Offset
		goOn, unsure bool
	}{{0, 10, false, true}, {burstTime / 2, 12, false, true}, {2 * burstTime, 12, false, false}, {3 * burstTime, 13, true, false}} {
		if goOn, unsure := s.weigh(source.Position{Topic: "t"}, look.end, began.Add(look.after)); goOn != look.goOn || unsure != look.unsure {
			t.Fatalf("got %t and %t for %+v", goOn, unsure, look)
		}
	}
}

func TestQuietCountsFromCatchingUpOrTheLastStray(t *testing.T) {
	var s strays
	began := time.Unix(1000, 0)
	last := func(after time.Duration, forwarding bool) []any {
		end, quiet := s.last(began.Add(after), forwarding)
		return []any{end, quiet}
	}
	s.see(sighting{0, 5, began}, false) // an earlier owner may have forwarded it
	same(t, last(time.Second, false), "[0 0s]")
	s.since = began
	same(t, last(time.Second, false), "[0 1s]")
	s.see(sighting{5, 6, began.Add(time.Second)}, true)
	same(t, last(2*time.Second, true), "[0 2s]")
	same(t, last(2*time.Second+answerTime, true), "[6 3s]")
}

func TestNoCommitIsCopiedPastTheRecordsOrBackOverANativeOne(t *testing.T) {
	offset := rapid.Custom(func(t *rapid.T) id.Offset { return id.Offset(rapid.IntRange(0, 4).Draw(t, "offset")) })
	commit := rapid.Ptr(rapid.Custom(func(t *rapid.T) source.Commit { return source.Commit{Offset: offset.Draw(t, "offset")} }), true)
	rapid.Check(t, func(t *rapid.T) {
		flag := func(name string) bool { return rapid.Bool().Draw(t, name) }
		s := standing{
			here: commit.Draw(t, "here"), there: commit.Draw(t, "there"), end: offset.Draw(t, "end"),
			hereWas: rapid.Ptr(offset, true).Draw(t, "hereWas"), thereWas: rapid.Ptr(offset, true).Draw(t, "thereWas"),
			liveHere: flag("liveHere"), liveThere: flag("liveThere"), shared: flag("shared"), resuming: flag("resuming"), forced: flag("forced"),
		}
		s.native = s.here != nil && flag("native")
		switch c := s.toCopy(); {
		case c == nil && s.there != nil && !s.liveHere && !s.native && (s.here == nil || s.here.Offset != min(s.there.Offset, s.end)):
			t.Fatal("a group that has never run here does not follow")
		case c == nil:
		case c.Offset > s.end || c.Offset > s.there.Offset:
			t.Fatalf("%d skips records", c.Offset)
		case s.here != nil && (s.native || s.liveHere) && c.Offset < s.here.Offset, s.liveHere && !s.resuming:
			t.Fatalf("%d disturbs a group that has run here", c.Offset)
		}
		switch c := s.toSend(); {
		case c == nil && s.forced && s.shared && s.native && !s.liveThere && (s.there == nil || s.there.Offset < s.here.Offset):
			t.Fatal("the group could not move back")
		case c != nil && (!s.shared || !s.native || s.liveThere || s.there != nil && c.Offset <= s.there.Offset):
			t.Fatalf("%d disturbs the source", c.Offset)
		}
	})
}

func TestATallyAllowsForCompactionAndNamesTheFirstDifference(t *testing.T) {
	rec := func(offset id.Offset, key, value string) *record.Record {
		r := &record.Record{Offset: offset, Key: []byte(key)}
		if value != "-" {
			r.Value = []byte(value)
		}
		return r
	}
	a0, a1, b1, gone := rec(0, "a", "1"), rec(1, "a", "2"), rec(1, "b", "2"), rec(0, "a", "-")
	retimed, headed := *a0, *a0
	retimed.Timestamp, headed.Properties = 1, []record.Property{{Name: []byte("h")}}
	for _, c := range []struct {
		compacted bool
		pairs     [][2]*record.Record
		want      string
	}{
		{false, [][2]*record.Record{{a0, a0}, {a1, a1}}, ""},
		{false, [][2]*record.Record{{a0, rec(0, "a", "x")}, {a1, b1}}, "the record has another value here than at the source"},
		{false, [][2]*record.Record{{gone, rec(0, "a", "")}}, "the record has another value here than at the source"},
		{false, [][2]*record.Record{{a0, &retimed}}, "the record has another timestamp here than at the source"},
		{false, [][2]*record.Record{{a0, &headed}}, "the record has another set of headers here than at the source"},
		{false, [][2]*record.Record{{nil, a0}, {a1, a1}}, "this cluster has no record there, and the other side has"},
		{true, [][2]*record.Record{{nil, a0}, {a1, a1}}, ""},
		{true, [][2]*record.Record{{gone, nil}}, ""},
		{true, [][2]*record.Record{{a0, nil}, {b1, a1}}, "the source has no record there, and no later one has its key"},
	} {
		tally := newTally(0, 2, c.compacted)
		for _, pair := range c.pairs {
			tally.add(pair[0], pair[1])
		}
		got := tally.finish()
		if same(t, got.Difference, c.want); c.want == "" && got.Hash != got.SourceHash || c.want != "" && *got.Offset != 0 {
			t.Errorf("%+v", got)
		}
	}
}

func TestATranslatedOffsetSkipsNoRecordAndRepeatsNone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const shared = 3
		var here, there []id.Offset
		to, gap := translation{shared: shared}, rapid.IntRange(1, 3)
		h, s := id.Offset(shared-1), id.Offset(shared-1)
		for range rapid.IntRange(0, 20).Draw(t, "records") {
			h, s = h+id.Offset(gap.Draw(t, "here")), s+id.Offset(gap.Draw(t, "there"))
			here, there = append(here, h), append(there, s)
			to.add(h, s)
		}
		for offset := range h + 3 {
			readHere, _ := slices.BinarySearch(here, offset)
			readThere, _ := slices.BinarySearch(there, to.of(offset))
			if readHere != readThere || offset <= shared && to.of(offset) != offset {
				t.Fatalf("%d became %d", offset, to.of(offset))
			}
		}
	})
}

func TestATranslationThatIsFullErrsEarly(t *testing.T) {
	var to translation
	for i := range id.Offset(3 * maxRuns) {
		to.add(2*i, i)
	}
	for i := range id.Offset(3 * maxRuns) {
		if got := to.of(2 * i); got > i || got < i-64 || len(to.runs) > maxRuns {
			t.Fatalf("%d became %d, by %d runs", 2*i, got, len(to.runs))
		}
	}
}

func TestAThrottleKeepsToItsRateWhateverIsOverspent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const rate, largest, span = 100_000, 300_000, 100
		var limit throttle
		limit.set(rate)
		now, spent := time.Unix(1000, 0), 0
		for end := now.Add(span * time.Second); now.Before(end); {
			bytes, wait := limit.allowance(now)
			if now = now.Add(wait + time.Millisecond); wait == 0 {
				bytes = rapid.IntRange(bytes, largest).Draw(t, "fetched")
				limit.spend(bytes)
				spent += bytes
			}
		}
		if spent > rate*span+2*largest || spent < rate*span*9/10 {
			t.Fatalf("%d bytes passed in %d s", spent, span)
		}
	})
}

func TestATopicCarriesItsOwnConfigsAndWhatItsBrokersMakeItKeep(t *testing.T) {
	const own, inherited = kmsg.ConfigSourceDynamicTopicConfig, kmsg.ConfigSourceStaticBrokerConfig
	c := carry([]kmsg.DescribeConfigsResponseResourceConfig{
		described("segment.bytes", "9", own), described("remote.storage.enable", "true", own), described("local.retention.ms", "1", inherited),
		described("retention.ms", "5", inherited), described("cleanup.policy", "delete", inherited), described("flush.ms", "1", inherited),
		described(maxMessageBytes, "90", inherited), {Name: "secret", Source: own},
	}, map[string]string{"retention.ms": "7", "cleanup.policy": "delete", maxMessageBytes: "100"})
	same(t, c.configs, "map[retention.ms:5 segment.bytes:9]")
	same(t, slices.Collect(maps.Keys(c.left)), "[remote.storage.enable]")

	changed := changes(map[string]string{"kept": "1", "gone": "1", "set": "1"}, map[string]string{"kept": "1", "set": "2"})
	same(t, []any{len(changed), changed["gone"], *changed["set"]}, "[2 <nil> 2]")
}
