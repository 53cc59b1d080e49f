package columns

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"sluice/gateway/schema/lang"
	"sluice/gateway/schema/lang/protobuf"
)

func proto3(text string, message ...int) source {
	return parse(lang.Protobuf, `syntax = "proto3"; `+text, message...)
}

func (s source) message(indexes ...int) *dynamicpb.Message {
	return dynamicpb.NewMessage(must(s.Schema.(*protobuf.Schema).Message(indexes)))
}

// marshal takes a message in Protobuf's text format.
func (s source) marshal(text string, indexes ...int) []byte {
	m := s.message(indexes...)
	if err := prototext.Unmarshal([]byte(text), m); err != nil {
		panic(err)
	}
	return must(proto.MarshalOptions{Deterministic: true}.Marshal(m))
}

func TestProtobufScalarsAndTheirDefaults(t *testing.T) {
	s := proto3(`message M { int32 a = 1; sint32 b = 2; sfixed32 c = 3; uint32 d = 4; fixed32 e = 5; int64 f = 6; sint64 g = 7; sfixed64 h = 8;
		uint64 i = 9; fixed64 j = 10; float k = 11; double l = 12; bool m = 13; string n = 14; bytes o = 15; E p = 16; optional int32 q = 17; }
		enum E { ZERO = 0; ONE = 1; }`)
	r := newRig(t, s)
	r.expectColumns("a:int b:int c:int d:long e:long f:long g:long h:long i:decimal(20,0) j:decimal(20,0) k:float l:double m:boolean n:string o:binary p:string q:int")
	r.add(s, s.marshal(`a:-1 b:-2 c:-3 d:4294967295 e:4294967294 f:-6 g:-7 h:-8 i:18446744073709551615 j:10 k:1.5 l:-2.5 m:true n:"x" o:"\xff" p:7 q:0`))
	r.add(s, nil)
	r.expect(
		"[a:-1 b:-2 c:-3 d:4294967295 e:4294967294 f:-6 g:-7 h:-8 i:18446744073709551615 j:10 k:1.5 l:-2.5 m:true n:x o:0xff p:7 q:0]",
		"[a:0 b:0 c:0 d:0 e:0 f:0 g:0 h:0 i:0 j:0 k:0 l:0 m:false n: o:0x p:ZERO]")
}

const nestedProto = `import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto"; import "google/protobuf/struct.proto";
	message M {
		repeated sint32 ns = 1; repeated In ins = 2; map<int32, In> by = 3; In in = 4;
		oneof choice { string text = 5; In other = 6; }
		google.protobuf.Timestamp at = 7; google.protobuf.StringValue note = 8; google.protobuf.Struct free = 9; M self = 10;
	}
	message In { int32 x = 1; repeated string ys = 2; }`

func nestedMessages(s source) [][]byte {
	return [][]byte{
		s.marshal(`ns:[1,-2] ins:[{x:1 ys:["a","b"]},{}] by:[{key:-1 value:{x:2}},{}] in:{ys:"c"} text:"" at:{seconds:-1 nanos:1999} note:{}`),
		s.marshal(`ns:3 by:{key:-1 value:{ys:"d"}} in:{x:4} other:{x:5} free:{fields:{key:"k" value:{list_value:{values:[{null_value:0},{bool_value:true}]}}}}`),
		s.marshal(`other:{ys:"e"} self:{ns:[1,2] by:{key:3 value:{x:1}} self:{note:{value:"\""}}}`),
		nil,
	}
}

func TestProtobufMessages(t *testing.T) {
	s := proto3(nestedProto)
	r := newRig(t, s)
	for _, payload := range nestedMessages(s) {
		r.add(s, payload)
	}
	r.add(s, []byte{1 << 3, 1, 15 << 3, 9, 1 << 3, 2}) // not packed, around an unknown field
	r.expect(
		"[at:1969-12-31T23:59:59.000001 by:[-1:[x:2 ys:[]] 0:[x:0 ys:[]]] in:[x:0 ys:[c]] ins:[[x:1 ys:[a b]] [x:0 ys:[]]] note: ns:[1 -2] text:]",
		`[by:[-1:[x:0 ys:[d]]] free:{"k":[null,true]} in:[x:4 ys:[]] ins:[] ns:[3] other:[x:5 ys:[]]]`,
		`[by:[] ins:[] ns:[] other:[x:0 ys:[e]] self:{"ns":[1,2],"by":{"3":{"x":1}},"self":{"note":"\""}}]`,
		"[by:[] ins:[] ns:[]]",
		"[by:[] ins:[] ns:[-1 1]]")
}

func TestJoinedMessagesMergeAsInProtobufsOwnDecoder(t *testing.T) {
	s := proto3(nestedProto)
	parts, random := nestedMessages(s), rand.New(rand.NewPCG(1, 1))
	joined, merged := newRig(t, s), newRig(t, s)
	for range 100 {
		payload := slices.Concat(parts[random.IntN(4)], parts[random.IntN(4)], parts[random.IntN(4)])
		m := s.message()
		if err := proto.Unmarshal(payload, m); err != nil {
			t.Fatal(err)
		}
		joined.refuses(s, append(slices.Clone(payload), 10<<3|2, 1, 0xff), "field self: the payload ends too soon")
		joined.add(s, payload)
		merged.add(s, must(proto.MarshalOptions{Deterministic: true}.Marshal(m)))
	}
	var want []string
	for _, row := range merged.values() {
		want = append(want, show(row))
	}
	joined.expect(want...)
}

func TestAMessageWithTooManyFieldsHasNoShape(t *testing.T) {
	var half []byte
	for i := range maxProtoFields / 2 {
		half = fmt.Appendf(half, "bool f%d = %d;", i, i+1)
	}
	text := fmt.Sprintf("syntax = 'proto3'; message M { A a = 1; B b = 2; } message A { %s } message B { %[1]s }", half)
	schema := must(protobuf.Parse(lang.Source{Kind: lang.Protobuf, Text: text}))
	if _, err := ShapeOf(lang.Protobuf, schema, nil); !errors.As(err, new(*Undecodable)) {
		t.Errorf("got %v", err)
	}
}

func TestProto2HasGroupsAndNulls(t *testing.T) {
	s := parse(lang.Protobuf, `syntax = "proto2"; message M { optional int32 a = 1 [default = 5]; repeated group G = 2 { required string s = 3; } }`)
	r := newRig(t, s)
	r.add(s, s.marshal(`G {s:"a"} G {s:"b"}`))
	r.expect("[g:[[s:a] [s:b]]]")
}

func TestBadProtobufIsRefusedWithItsField(t *testing.T) {
	s := proto3(nestedProto)
	r := newRig(t, s)
	r.refuses(s, []byte{4<<3 | 2, 3, 2<<3 | 2, 1, 0xff}, "field in.ys: a string is not UTF-8")
	r.refuses(s, []byte{5 << 3, 1}, "field text: wire type 0 is not that of a string")
	r.refuses(s, []byte{0, 0}, "not in Protobuf's wire format")
	r.refuses(s, s.marshal(`at:{seconds:9223372036854775807}`), "field at: 9223372036854775807 and 0 nanoseconds is out of range")
	var deep []byte
	for range maxTextDepth + 3 {
		deep = protowire.AppendBytes([]byte{10<<3 | 2}, deep)
	}
	r.refuses(s, deep, "nested more than")
	r.expect()

	s = proto3(`message M { repeated M all = 1; int32 ` + strings.Repeat("n", 500) + ` = 2; }`)
	newRig(t, s).refuses(s, bytes.Repeat([]byte{1<<3 | 2, 2, 2 << 3, 1}, 10_000), "expands to more than")
}
