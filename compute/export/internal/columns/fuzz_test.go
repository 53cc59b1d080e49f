package columns

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"sluice/gateway/schema/lang"
	"sluice/gateway/schema/lang/pulsar"
)

// sample is a good payload.
type sample struct {
	source
	payload []byte
	text    string // a column of JSON text
}

func samples() []sample {
	order, payloads := orders(1)
	nested := proto3(nestedProto)
	return []sample{
		{order, payloads[0], ""},
		{avroRecord(`{"name":"d","type":` + decimal(20, 2) + `},{"name":"t","type":` + tree + `},{"name":"self","type":["null","R"]}`), wire("a", 0, 0, 1, "b", 1, "c", 0, 0), "self"},
		{nested, nestedMessages(nested)[0], "self"},
		{nested, nestedMessages(nested)[1], "free"},
		{nested, nestedMessages(nested)[2], "self"},
		{parse(lang.JSONSchema, personSchema), []byte(person), restColumn},
		{parse(pulsar.JSON.Kind(), pulsarPerson), []byte(`{"id":2,"f":0.5,"e":1,"u":3,"tags":["a"],"x":{}}`), restColumn},
		{pair("INLINE"), []byte("\x00\x00\x00\x01k\x00\x00\x00\x01\x02"), ""},
		{parse(pulsar.LocalDateTime.Kind(), ""), make([]byte, 16), ""},
		{source{}, []byte("{}"), jsonColumn},
	}
}

// survives holds every decoder to this: a payload is a whole row that can be read, or is refused and leaves nothing.
func (s sample) survives(t *testing.T, payloads ...[]byte) {
	r := newRig(t, s.source)
	r.add(s.source, s.payload)
	good := []int64{0}
	for _, payload := range payloads {
		if err := r.try(s.source, payload); err != nil && !errors.As(err, new(*Undecodable)) {
			t.Fatal(err)
		}
		good = append(good, r.Rows())
		r.add(s.source, s.payload)
	}
	rows := r.values()
	if int64(len(rows)) != r.Rows() {
		t.Fatalf("got %d rows, want %d", len(rows), r.Rows())
	}
	for i, at := range good {
		if !reflect.DeepEqual(rows[at], rows[0]) {
			t.Fatalf("after %q:\n got %s\nwant %s", payloads[i-1], show(rows[at]), show(rows[0]))
		}
	}
	for _, row := range rows {
		if text, ok := row[s.text].(string); ok && !isJSON([]byte(text)) {
			t.Fatalf("%s is not JSON: %s", s.text, text)
		}
	}
}

func TestDamagedPayloadsHarmNoOtherRow(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for _, s := range samples() {
		damaged := make([][]byte, 500)
		for i := range damaged {
			b := slices.Clone(s.payload)
			for range 1 + random.IntN(2) {
				switch at, from := random.IntN(len(b)), random.IntN(len(b)); random.IntN(4) {
				case 0:
					b[at] ^= 1 << random.IntN(8)
				case 1:
					b[at] = b[from]
				case 2:
					b = slices.Concat(b[:at+1], b[from:])
				default:
					b[at] = byte(random.Uint32())
				}
			}
			damaged[i] = b
		}
		s.survives(t, damaged...)
	}
}

func FuzzAppend(f *testing.F) {
	all := samples()
	for i, s := range all {
		f.Add(uint8(i), s.payload)
	}
	f.Fuzz(func(t *testing.T, which uint8, payload []byte) { all[int(which)%len(all)].survives(t, payload) })
}
