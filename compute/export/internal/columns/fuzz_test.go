package columns

import (
	"encoding/json"
	"errors"
	"testing"

	"sluice/gateway/schema/lang"
	"sluice/gateway/schema/lang/pulsar"
)

// FuzzAppend holds every decoder to this: a payload is a whole row that can be read, or is refused and leaves nothing.
func FuzzAppend(f *testing.F) {
	order, payloads := orders(1)
	nested := proto3(nestedProto)
	cases := []struct {
		source
		seed []byte
		text string // a column of JSON text
	}{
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
	for i, c := range cases {
		f.Add(uint8(i), c.seed)
	}
	f.Fuzz(func(t *testing.T, which uint8, payload []byte) {
		c := cases[int(which)%len(cases)]
		r := newRig(t, c.source)
		r.add(c.source, c.seed)
		want := 3
		if err := r.try(c.source, payload); errors.As(err, new(*Undecodable)) {
			want--
		} else if err != nil {
			t.Fatal(err)
		}
		r.add(c.source, c.seed)
		rows := r.values()
		if len(rows) != want || show(rows[0]) != show(rows[want-1]) {
			t.Fatalf("want %d rows, the first like the last: %v", want, rows)
		}
		if text, ok := rows[1][c.text].(string); ok && !json.Valid([]byte(text)) {
			t.Fatalf("%s is not JSON: %s", c.text, text)
		}
	})
}
