package record

import (
	"math"
	"testing"

	"sluice/gateway/record/recordtest"
)

func TestLogTimeIsEveryRecordsAndOutlivesCompaction(t *testing.T) {
	limits := Limits{MaxBytes: 1 << 20, MaxTimestamp: math.MaxInt64}
	kafka, err := ParseKafka(recordtest.New([]byte("v"), 10, 900, 20).Bytes(), limits)
	if err != nil {
		t.Fatal(err)
	}
	single := recordtest.Single{Value: []byte("v")}
	pulsar, err := ParsePulsar(recordtest.NewPulsar("p", 0, 900, nil).Batch(single, single, single).Bytes(), limits, false)
	if err != nil {
		t.Fatal(err)
	}
	for _, b := range []Batch{kafka, pulsar} {
		b.AppendTime = 500
		b.UseLogTime()
		thinned, _ := new(Sieve).Filter(b, func(k *Keyed) bool { return k.Offset > 0 })
		for first, b := range []Batch{b, thinned} {
			offset, at, found, err := FindTime(b, 0, 30)
			if largest, _ := MaxTime(b, 0); err != nil || !found || int(offset) != first || at != 500 || largest != 500 || b.MaxTimestamp != 500 || !b.intact() {
				t.Errorf("format %d: found offset %d at %d, %v; the largest is %d or %d", b.Format, offset, at, err, largest, b.MaxTimestamp)
			}
			r, _ := Read(b)
			for r.Next() {
				if r.Record.Timestamp != 500 || !r.Record.LogTimed {
					t.Errorf("format %d: read %+v", b.Format, r.Record)
				}
			}
			r.Close()
		}
	}
}
