package group

import (
	"testing"
	"time"
)

func TestOffsetResetsAreReadAsJavaReadsThem(t *testing.T) {
	ago := func(d time.Duration) OffsetReset { return OffsetReset{ByDuration: true, Duration: d} }
	for text, want := range map[string]OffsetReset{
		"latest": {}, "earliest": {Earliest: true},
		"by_duration:PT0S": ago(0), "by_duration:p2dt3h4m5,25s": ago(51*time.Hour + 4*time.Minute + 5250*time.Millisecond),
		"by_duration:PT1H-1M": ago(59 * time.Minute), "by_duration:-PT-1S": ago(time.Second),
	} {
		if got, ok := ParseOffsetReset(text); !ok || got != want {
			t.Errorf("%s is %+v, %v, want %+v", text, got, ok, want)
		}
	}
	for _, text := range []string{"", "none", "Earliest", "by_duration", "by_duration:", "by_duration:P", "by_duration:P1DT", "by_duration:P1Y", "by_duration:-PT1S"} {
		if _, ok := ParseOffsetReset(text); ok {
			t.Errorf("%q was accepted", text)
		}
	}
}

func FuzzParseOffsetReset(f *testing.F) {
	f.Add("by_duration:P999999999999999DT3H4M5.25S")
	f.Fuzz(func(t *testing.T, text string) {
		if reset, ok := ParseOffsetReset(text); reset.Duration < 0 || !ok && reset != (OffsetReset{}) {
			t.Errorf("%q is %+v, %v", text, reset, ok)
		}
	})
}
