package export

import (
	"reflect"
	"testing"

	"sluice/compute/export/internal/columns"
	"sluice/compute/export/internal/icetable"
	"sluice/gateway/record"
)

func TestRoundEndsBeforeItsDatesTakeTooMuch(t *testing.T) {
	for name, c := range map[string]struct{ valueBytes, dates, most int }{
		"memory": {1 << 20, 1000, maxWaitingBytes >> 20},
		"files":  {1, 1 << 20, maxRoundFiles},
	} {
		o := &output{open: map[icetable.Date]*draft[*columns.Writer]{}, waiting: map[icetable.Date][]byte{}}
		for date := range icetable.Date(maxOpenDates) {
			o.open[date] = &draft[*columns.Writer]{}
		}
		r := record.Record{Value: make([]byte, c.valueBytes)}
		for n := 0; !o.full(); n++ {
			r.Timestamp = monday + int64(n%c.dates)*day
			if err := o.add(t.Context(), 0, &r); err != nil || n >= c.most || len(o.open) > maxOpenDates {
				t.Fatalf("%s: it takes record %d, with %d files open: %v", name, n, len(o.open), err)
			}
		}
	}
}

func TestCopiedRecordKeepsNullApartFromEmpty(t *testing.T) {
	for _, want := range []record.Record{
		{Offset: 1 << 40, Timestamp: -1, Key: []byte{}, SchemaVersion: []byte{}, Properties: []record.Property{{Name: []byte("a")}, {Name: []byte{}, Value: []byte{}}}},
		{Timestamp: monday, Value: []byte{}, Placeholder: record.Encrypted},
	} {
		var got record.Record
		if partition, rest := unpack(pack(nil, 7, &want), &got); partition != 7 || len(rest) > 0 || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
