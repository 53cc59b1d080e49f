package protobuf

import (
	"math/rand/v2"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"
)

const checked3 = proto3 + `message First {} message Order {
	string name = 1; Order next = 2; repeated sint64 counts = 3; repeated fixed32 codes = 4; map<string, double> prices = 5;
	enum State { NEW = 0; } State state = 6; bytes far = 100000; }`

const checked2 = proto2 + `message First {} message Order {
	required string name = 1; repeated group Line = 2 { required int32 count = 1; }
	enum State { NEW = 1; OLD = -1; } repeated State states = 3; }`

func samples(t failer) map[*Schema][]byte {
	payloads := map[*Schema][]byte{}
	for text, value := range map[string]string{
		checked3: `name: "é" next { next { counts: [1, -300] } } codes: [1, 2] prices { key: "a" value: 1 } state: 7 far: "\xff"`,
		checked2: `name: "a" Line { count: 1 } Line { count: 2 } states: [NEW, OLD]`,
	} {
		s := must(t, text)
		d, _ := s.Message([]int{1})
		m := dynamicpb.NewMessage(d)
		if err := prototext.Unmarshal([]byte(value), m); err != nil {
			t.Fatalf("%v", err)
		}
		payloads[s], _ = proto.MarshalOptions{Deterministic: true}.Marshal(m)
	}
	return payloads
}

func TestCheckingAllocatesNothing(t *testing.T) {
	for s, payload := range samples(t) {
		payload, indexes := append(payload, "\x78\x01\x7b\x08\x01\x7c"...), []int{1} // with fields that it lacks
		allocations := testing.AllocsPerRun(10, func() {
			if err := s.Check(payload, indexes); err != nil {
				t.Fatal(err)
			}
		})
		if allocations > 0 {
			t.Errorf("%v allocations", allocations)
		}
	}
}

func TestCheckNamesTheField(t *testing.T) {
	var deep []byte
	for range 2 * maxPayloadDepth {
		deep = protowire.AppendBytes([]byte{0x12}, deep)
	}
	unverified := edition + `message First {} message M { string s = 1 [features.utf8_validation = NONE]; string t = 2; }`
	for _, c := range []struct{ schema, payload, want string }{
		{checked3, "", ""},
		{checked3, "\x18\x01\x25abcd", ""}, // not packed
		{checked3, "\x12\x02\x08\x01", "field next.name: it has wire type 0"},
		{checked3, "\x0a\x01\xff", "field name: it is not UTF-8"},
		{checked3, "\x0a\x05a", "field name: it is cut short"},
		{checked3, "\x22\x03abc", "field codes: it is cut short"},
		{checked3, "\x2a\x02\x10\x01", "field prices.value: it has wire type 0"},
		{checked3, "\x80\xea\x30\x01", "field far: it has wire type 0"},
		{checked3, "\x7a\x05a", "field 15: it is cut short"},
		{checked3, "\x7c", "field 15"},
		{checked3, "\x00", "no valid tag"},
		{checked3, string(deep), "nested more than 100 deep"},
		{checked3, strings.Repeat("\x7b", 1<<20), "nested more than 100 deep"},
		{checked2, "\x0a\x01\xff\x1a\x01\x01", ""},
		{checked2, "", "field name: it is required"},
		{checked2, "\x0a\x00\x13\x14", "field line.count: it is required"},
		{checked2, "\x0a\x00\x13\x08\x01", "field line: it has no valid tag"},
		{checked2, "\x0a\x00\x1a\x02\x01\x02", "field states: enum Order.State has no value 2"},
		{unverified, "\x0a\x01\xff\x12\x01\xff", "field t: it is not UTF-8"},
	} {
		err := must(t, c.schema).Check([]byte(c.payload), []int{1})
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40q: got %v, want %q", c.payload, err, c.want)
		}
	}
}

// agree holds Check against the library's decoder, which forgives more: it takes a field of the wrong wire type for an unknown one.
func agree(t *testing.T, s *Schema, payload []byte) (passed bool) {
	d, _ := s.Message([]int{1})
	checked, decoded := s.Check(payload, []int{1}), proto.Unmarshal(payload, dynamicpb.NewMessage(d))
	if checked == nil && decoded != nil {
		t.Fatalf("%q passed, and cannot be decoded: %v", payload, decoded)
	}
	if checked != nil && decoded == nil && !strings.Contains(checked.Error(), "wire type") && !strings.Contains(checked.Error(), "has no value") &&
		!strings.Contains(checked.Error(), "nested more") && !strings.Contains(checked.Error(), "valid tag") {
		t.Fatalf("%q can be decoded, and did not pass: %v", payload, checked)
	}
	return checked == nil
}

func TestCheckAgreesWithTheDecoder(t *testing.T) {
	for s, payload := range samples(t) {
		random, passed := rand.New(rand.NewPCG(1, 2)), 0
		for range 5000 {
			damaged := []byte(string(payload))
			damaged[random.IntN(len(damaged))] = byte(random.Uint32())
			if agree(t, s, damaged[:len(damaged)-random.IntN(2)*random.IntN(len(damaged))]) {
				passed++
			}
		}
		if passed < 100 || passed > 4900 {
			t.Errorf("%d of 5000 passed, which compares little", passed)
		}
	}
}

func FuzzCheck(f *testing.F) {
	schemas := samples(f)
	for _, payload := range schemas {
		f.Add(payload)
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		for s := range schemas {
			agree(t, s, payload)
		}
	})
}
