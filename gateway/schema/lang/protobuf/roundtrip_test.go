package protobuf

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// author writes a random file. Two with one seed write the same schema, and differ only in the order of what has none.
type author struct {
	*rand.Rand
	order  *rand.Rand
	syntax string
	serial int
	groups bool
}

func write(seed, order uint64) string {
	a := &author{Rand: rand.New(rand.NewPCG(seed, 0)), order: rand.New(rand.NewPCG(order, 1))}
	a.syntax = a.pick(proto2, proto3, edition)
	if a.groups = a.syntax == proto2 && a.IntN(2) == 0; a.groups {
		a.order = rand.New(rand.NewPCG(seed, 1)) // a group's place is a message's index
	}
	label := map[string]string{proto2: "optional "}[a.syntax]
	text := a.syntax + a.pick("", "package p;", "package p.q;") +
		a.shuffle(`import "google/protobuf/descriptor.proto";`, `import "google/protobuf/any.proto";`, `option java_package = "é\"\\\001";`) +
		fmt.Sprintf(`message Note { %[1]s double d = 1; repeated bytes b = 2; map<int32, Note> m = 3; %[1]s Color c = 4; }
		enum Color { RED = 0; %[2]s }
		extend google.protobuf.FieldOptions { %[3]s }
		extend google.protobuf.MessageOptions { repeated sint64 marks = 5000; }
		service S { %[4]s }`, label, a.shuffle("GREEN = -1;", "BLUE = 2 [deprecated = true];", "reserved 5 to max;", "reserved -9;"),
			a.shuffle(label+"Note note = 5000;", label+"float weight = 5001;"),
			a.shuffle("rpc A(stream Note) returns (Note);", "rpc B(Note) returns (stream Note) { option deprecated = true; }"))
	for range 1 + a.IntN(3) {
		text += fmt.Sprintf("message M%d { %s }", a.next(), a.body(0))
	}
	return text
}

func (a *author) next() int { a.serial++; return a.serial }

func (a *author) pick(among ...string) string { return among[a.IntN(len(among))] }

func (a *author) shuffle(parts ...string) string {
	a.order.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
	return strings.Join(parts, "\n")
}

func (a *author) body(depth int) string {
	var parts []string
	var messages string
	for range a.IntN(max(1, 8-2*depth)) {
		switch n := a.next(); a.IntN(10) {
		case 0:
			nested := fmt.Sprintf("message M%d { %s }", n, a.body(depth+1))
			if a.groups {
				parts = append(parts, nested)
			} else {
				messages += nested
			}
		case 1:
			parts = append(parts, fmt.Sprintf("oneof o%d { %s }", n, a.shuffle(a.field("", depth), a.field("", depth))))
		case 2:
			parts = append(parts, fmt.Sprintf("map<%s, %s> m_%[3]d = %[3]d;", a.pick("string", "sint32"), a.pick("Note", "bytes", "Color"), n))
		case 3:
			name := fmt.Sprintf(map[bool]string{true: "r%d", false: `"r%d"`}[a.syntax == edition], n)
			parts = append(parts, fmt.Sprintf("reserved %d;", n), "reserved "+name+";", fmt.Sprintf("enum E%[1]d { V%[1]d = 0; }", n))
		case 4:
			if parts = append(parts, fmt.Sprintf("option (marks) = -%d;", depth)); a.syntax != proto3 {
				parts = append(parts, fmt.Sprintf("extensions %d [verification = UNVERIFIED];", n))
			}
			if a.groups {
				parts = append(parts, fmt.Sprintf("extend google.protobuf.EnumOptions { optional group X%d = %d {} }", n, 5000+n))
			}
		default:
			labels := map[string][]string{proto2: {"optional", "required", "repeated"}, proto3: {"", "optional", "repeated"}, edition: {"", "repeated"}}
			parts = append(parts, a.field(a.pick(labels[a.syntax]...), depth))
		}
	}
	return a.shuffle(append(parts, messages)...)
}

func (a *author) field(label string, depth int) string {
	n := a.next()
	if a.groups && a.IntN(3) == 0 {
		return fmt.Sprintf("%s group G%[2]d = %[2]d { %s }", label, n, a.body(depth+1))
	}
	real := a.pick("1e300", "-0.0", "inf", "-inf", "0.1", "16777217", "1e-7")
	defaults := map[string]string{
		"double": real, "float": real, "uint64": "18446744073709551615", "sfixed64": "-9223372036854775808", "bool": "true",
		"string": `"a'\t☃"`, "bytes": `"\xff\0001?"`, "Color": "GREEN",
	}
	typ := a.pick("double", "float", "uint64", "sfixed64", "bool", "string", "bytes", "Color", "Note", "google.protobuf.Any")
	options := []string{a.pick("deprecated = false", fmt.Sprintf(`json_name = "j%d"`, n), "(weight) = "+real, "(note).c = BLUE",
		`(note) = {d: `+real+` b: "\376" b: "" m {key: 2 value {}} m {key: 1 value {c: GREEN}}}`)}
	switch a.IntN(3) {
	case 0:
		if a.syntax != proto3 && label != "repeated" && defaults[typ] != "" {
			options = append(options, "default = "+defaults[typ])
		}
	case 1:
		if a.syntax == edition && typ == "Note" {
			options = append(options, "features.message_encoding = DELIMITED")
		}
	}
	return fmt.Sprintf("%s %s f_x%[3]d = %[3]d [%s];", label, typ, n, strings.Join(options, ", "))
}

// settle takes from a descriptor what the text is free to change: the order of fields, of oneofs and of maps' entries.
func settle(t *testing.T, text string) *descriptorpb.FileDescriptorProto {
	f := protoc(t, text)
	var tidy func([]*descriptorpb.DescriptorProto)
	tidy = func(messages []*descriptorpb.DescriptorProto) {
		entry := func(m *descriptorpb.DescriptorProto) string {
			return map[bool]string{true: m.GetName()}[m.GetOptions().GetMapEntry()]
		}
		slices.SortStableFunc(messages, func(a, b *descriptorpb.DescriptorProto) int { return cmp.Compare(entry(a), entry(b)) })
		for _, m := range messages {
			slices.SortFunc(m.Field, func(a, b *descriptorpb.FieldDescriptorProto) int { return cmp.Compare(a.GetNumber(), b.GetNumber()) })
			for _, field := range m.Field {
				if field.OneofIndex != nil {
					field.Name, field.OneofIndex = proto.String(m.OneofDecl[*field.OneofIndex].GetName()+"."+field.GetName()), nil
				}
			}
			m.OneofDecl = nil
			tidy(m.NestedType)
		}
	}
	tidy(f.MessageType)
	raw, _ := proto.MarshalOptions{Deterministic: true}.Marshal(f)
	if err := unmarshal(raw, f, &protoregistry.Types{}); err != nil {
		t.Fatal(err)
	}
	return f
}

func TestPrintingLosesNothing(t *testing.T) {
	for seed := range uint64(40) {
		text := write(seed, 0)
		s := must(t, text)
		if want, got := settle(t, text), settle(t, s.Canonical()); !proto.Equal(want, got) {
			t.Fatalf("seed %d:\n%s\nbecame\n%s", seed, text, s.Canonical())
		}
		if again := must(t, s.Serialized()); again.Canonical() != s.Canonical() {
			t.Fatalf("seed %d:\n%s\nis, from its descriptor,\n%s", seed, s.Canonical(), again.Canonical())
		}
		for _, form := range []string{write(seed, 1), serialized(protoc(t, text)), s.Normalized()} {
			if other := must(t, form); other.Normalized() != s.Normalized() {
				t.Fatalf("seed %d: normalized,\n%s\ndiffers from\n%s", seed, s.Normalized(), other.Normalized())
			}
		}
	}
}

func TestNormalizingKeepsTheOrderThatMatters(t *testing.T) {
	for a, b := range map[string]string{
		`message A {} message B {}`:               `message B {} message A {}`,
		`message M { message A {} message B {} }`: `message M { message B {} message A {} }`,
		`enum E { A = 1; B = 2; }`:                `enum E { B = 2; A = 1; }`,
	} {
		if must(t, a).Normalized() == must(t, b).Normalized() {
			t.Errorf("%s is the same as %s", a, b)
		}
	}
}
