package protobuf

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"sluice/gateway/schema/lang"
)

const proto2, proto3, edition = `syntax = "proto2"; `, `syntax = "proto3"; `, `edition = "2023"; `

// failer is a *testing.T or a *rapid.T.
type failer interface {
	Helper()
	Fatalf(string, ...any)
}

func parse(text string, imports ...lang.Import) (*Schema, error) {
	s, err := Parse(lang.Source{Kind: lang.Protobuf, Text: text, Imports: imports})
	if err != nil {
		return nil, err
	}
	return s.(*Schema), nil
}

func must(t failer, text string, imports ...lang.Import) *Schema {
	t.Helper()
	s, err := parse(text, imports...)
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return s
}

// protoc is the descriptor that a compiler makes of a text, with nothing of this package's in between.
func protoc(t failer, text string) *descriptorpb.FileDescriptorProto {
	t.Helper()
	sources := protocompile.SourceAccessorFromMap(map[string]string{"shop/order.proto": text, "confluent/meta.proto": confluentMeta})
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{Accessor: sources})}
	files, err := compiler.Compile(context.Background(), "shop/order.proto")
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return protodesc.ToFileDescriptorProto(files[0])
}

func serialized(f *descriptorpb.FileDescriptorProto) string {
	raw, _ := proto.Marshal(f)
	return base64.StdEncoding.EncodeToString(raw)
}

func TestTextAndDescriptorAreOneSchema(t *testing.T) {
	const text = proto3 + `package shop; // a comment
		import "google/protobuf/timestamp.proto"; import "confluent/meta.proto";
		option java_package = "com.shop";
		message Order {
			oneof payer { string card = 5; string account = 4; }
			message Item { optional int32 count = 1 [json_name = "n", deprecated = true]; }
			repeated Item items = 2;
			map<string, Item> by_name = 3;
			google.protobuf.Timestamp at = 1 [(confluent.field_meta).tags = "PII", (confluent.field_meta).params = {key: "a" value: "é\n"}];
			reserved 9 to 11, 20; reserved "old";
		}`
	const want = `syntax = "proto3";
package shop;

import "google/protobuf/timestamp.proto";
import "confluent/meta.proto";

option java_package = "com.shop";

message Order {
  reserved 9 to 11;
  reserved 20;
  reserved "old";
  message Item {
    optional int32 count = 1 [json_name = "n", deprecated = true];
  }
  repeated .shop.Order.Item items = 2;
  map<string, .shop.Order.Item> by_name = 3;
  .google.protobuf.Timestamp at = 1 [(confluent.field_meta) = { params: [{ key: "a", value: "é\n" }], tags: ["PII"] }];
  oneof payer {
    string card = 5;
    string account = 4;
  }
}
`
	for _, form := range []string{text, serialized(protoc(t, text)), must(t, text).Serialized()} {
		if got := must(t, form).Canonical(); got != want {
			t.Errorf("%s\nbecame\n%s", form, got)
		}
	}
}

func TestIndexesCountTheMessagesThatAreSpelledOut(t *testing.T) {
	const implied = proto3 + `message A {} message B { map<string, int32> m = 1; message C {} }`
	const java = proto3 + `message A {} message B { repeated .B.MEntry m = 1;
		message MEntry { option map_entry = true; string key = 1; int32 value = 2; } message C {} }`
	for text, index := range map[string]int{implied: 0, java: 1, serialized(protoc(t, implied)): 1} {
		s := must(t, text)
		for form, index := range map[string]int{text: index, s.Canonical(): index, s.Serialized(): index, s.Normalized(): 0} {
			s := must(t, form)
			if m, err := s.Message([]int{1, index}); err != nil || m.FullName() != "B.C" {
				t.Errorf("message [1 %d] is not B.C (%v) in %s", index, err, form)
			}
			if _, err := s.Message([]int{1, 1 - index}); err == nil {
				t.Errorf("a map's entry is a message of %s", form)
			}
			if b, _ := s.Message([]int{1}); !b.Fields().Get(0).IsMap() {
				t.Errorf("B.m is no map in %s", form)
			}
		}
	}
	s := must(t, implied)
	if m, err := s.Message(nil); err != nil || m.Name() != "A" {
		t.Errorf("the first message is not A: %v", err)
	}
	for _, indexes := range [][]int{{2}, {-1}, {0, 0}} {
		if err := s.Check(nil, indexes); err == nil || !strings.Contains(err.Error(), fmt.Sprint(indexes)) {
			t.Errorf("indexes %v: %v", indexes, err)
		}
	}
}

func TestAFileThatOnlyPassesAnotherOnHasItsMessages(t *testing.T) {
	s := must(t, proto3+`import public "a.proto";`, lang.Import{Name: "a.proto", Text: proto3 + `package a; message A { string s = 1; }`})
	if err := s.Check([]byte{0x08, 1}, nil); err == nil || !strings.Contains(err.Error(), "field s") {
		t.Fatal(err)
	}
}

func TestConfluentsOptionsAreFoundAsJavaWritesThem(t *testing.T) {
	for _, imports := range []string{`import "confluent/meta.proto";`, ""} {
		text := must(t, proto3+`package io.confluent.shop;`+imports+`message A { int32 a = 1 [(confluent.field_meta) = {doc: "d"}]; }`).Canonical()
		if !strings.Contains(text, `[(.confluent.field_meta) = { doc: "d" }]`) || !strings.Contains(text, `import "confluent/meta.proto";`) {
			t.Error(text)
		}
	}
}

// An old Python serializer registers even the well-known files, and descriptor.proto among them.
func TestEveryWellKnownFileCanBeRegisteredAndReferredTo(t *testing.T) {
	var imports []lang.Import
	for f := range protoregistry.GlobalFiles.RangeFiles {
		if !strings.HasPrefix(f.Path(), "google/") {
			continue
		}
		s := must(t, serialized(protodesc.ToFileDescriptorProto(f)))
		if again := must(t, s.Serialized()); again.Canonical() != s.Canonical() {
			t.Errorf("%s changed:\n%s\n%s", f.Path(), s.Canonical(), again.Canonical())
		}
		imports = append(imports, lang.Import{Name: f.Path(), Text: s.Canonical()})
	}
	const text = proto3 + `import "google/type/datetime.proto"; import "google/type/postal_address.proto"; import "google/protobuf/duration.proto";
		import "confluent/meta.proto"; import "confluent/type/decimal.proto"; import "confluent/type/variant.proto";
		message A { google.type.DateTime at = 1; google.type.PostalAddress to = 2; google.protobuf.Duration for = 3;
			confluent.type.Decimal price = 4 [(confluent.field_meta).doc = "net"]; confluent.type.Variant rest = 5; }`
	if len(imports) < 25 || must(t, text, imports...).Canonical() != must(t, text).Canonical() {
		t.Fatalf("with %d references it differs", len(imports))
	}
}

func TestAReferenceHidesABuiltInFile(t *testing.T) {
	s := must(t, proto3+`import "google/type/date.proto"; message A { Mine m = 1; }`, lang.Import{Name: "google/type/date.proto", Text: proto3 + `message Mine {}`})
	if m, _ := s.Message(nil); m.Fields().Get(0).Message().FullName() != protoreflect.FullName("Mine") {
		t.Fatal(s.Canonical())
	}
}

func TestImportsAreNeverReadFromDisk(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("near.proto", []byte(proto3), 0o600); err != nil {
		t.Fatal(err)
	}
	path, _ := filepath.Abs("near.proto")
	for _, name := range []string{"near.proto", path} {
		if _, err := parse(proto3 + fmt.Sprintf("import %q;", name)); err == nil || !strings.Contains(err.Error(), "no reference of that name") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func repeat(n int, format string) string {
	var text strings.Builder
	for i := 1; i <= n; i++ {
		text.WriteString(strings.ReplaceAll(format, "#", fmt.Sprint(i)))
	}
	return text.String()
}

func TestBadSchemasAreRefusedWithTheCause(t *testing.T) {
	deep := &descriptorpb.DescriptorProto{Name: proto.String("M")}
	for range 200 {
		deep = &descriptorpb.DescriptorProto{Name: proto.String("M"), NestedType: []*descriptorpb.DescriptorProto{deep}}
	}
	groups := protoc(t, proto2+`message M { oneof o { group A = 1 {} group B = 2 {} } }`)
	nested := groups.MessageType[0].NestedType
	nested[0], nested[1] = nested[1], nested[0]
	var diamonds, wide []lang.Import
	for i := range 80 {
		text := fmt.Sprintf(`import public "%d"; import public "%d";`, i/2*2-2, i/2*2-1)
		if i < 2 {
			text = ""
		}
		diamonds, wide = append(diamonds, lang.Import{Name: fmt.Sprint(i), Text: proto3 + text}), append(wide, lang.Import{Name: fmt.Sprint(i + 1), Text: proto3})
	}
	const withOptions = proto3 + `import "google/protobuf/descriptor.proto"; message R { R r = 1; } extend google.protobuf.FileOptions { R r = 5000; } `
	for _, c := range []struct {
		text, want string
		imports    []lang.Import
	}{
		{text: " \n", want: "empty"},
		{text: "nonsense", want: "neither a .proto file nor"},
		{text: proto3 + "\nmessage A { B b = 1; }", want: "line 2, column 13: field A.b: unknown type B"},
		{text: proto3 + "message A { int32 a = 1; int32 b = 1; }", want: "same tag"},
		{text: `edition = "2077";`, want: "2077"},
		{text: proto3 + "message A { message E { option map_entry = true; } repeated E e = 1; }", want: "map"},
		{text: proto3 + `import "a";`, imports: []lang.Import{{Name: "a", Text: proto3 + `import "a";`}}, want: "imports itself"},
		{text: proto3 + `import "a";`, imports: []lang.Import{{Name: "a", Text: "message {"}}, want: `import "a": line 1`},
		{text: serialized(groups), want: "in this order"},
		{text: serialized(&descriptorpb.FileDescriptorProto{MessageType: []*descriptorpb.DescriptorProto{deep}}), want: "recursion"},
		{text: strings.Repeat("message M {", 40_000), want: "nested 64 deep"},
		{text: withOptions + "option (r) = " + strings.Repeat("{r:", 100_000), want: "nested 64 deep"},
		{text: withOptions + "option (r) = {" + strings.Repeat(`r<`, 100_000), want: "nested 64 deep"},
		{text: withOptions + "option (r)" + strings.Repeat(". r", 100_000) + " = {};", want: "nested 64 deep"},
		{text: "package " + strings.Repeat("a", 100_000) + ";", want: "512 bytes"},
		{text: "package " + strings.Repeat("a", 500) + "; message ThirteenBytes {}", want: "512 bytes"},
		{text: repeat(maxDeclarations, "message M#{}"), want: "50000 declarations"},
		{text: "enum E {" + repeat(maxMembers+1, "A#=#;") + "}", want: "8192 values"},
		{text: "message A {" + repeat(maxReservedNames+1, `reserved "a#";`) + "}", want: "1024 reserved names"},
		{text: "message A {" + repeat(maxExtensionRanges+1, "extensions #;") + "}", want: "64 extension ranges"},
		{text: proto3 + "message A {" + repeat(maxMembers+1, "bool a#=#;") + "}", want: "8192 fields"},
		{text: "message A {" + repeat(maxRequired+1, "required bool a#=#;") + "}", want: "1024 required"},
		{text: repeat(maxFiles+1, `import "#";`), want: "320 files"},
		{text: `import "79";`, imports: diamonds, want: "public ones"},
		{text: "package a" + strings.Repeat(".a", 60) + ";" + repeat(80, `import "#";`) + repeat(3000, "message M# {}"), imports: wide, want: "too many names"},
	} {
		if _, err := parse(c.text, c.imports...); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.100s: got %.300v, want %q", c.text, err, c.want)
		}
	}
}

func TestBracketsInCommentsAndStringsAreNotCounted(t *testing.T) {
	open := strings.Repeat("{.", 100)
	s := must(t, fmt.Sprintf("// %s\n/*/ %s */ option java_package = '\\'%s';", open, open, open))
	if !strings.Contains(s.Canonical(), `"'`+open) {
		t.Fatal(s.Canonical())
	}
}

func TestLongLinesAreFoldedOnlyBetweenTokens(t *testing.T) {
	value := strings.Repeat("a;", maxLineBytes)
	text := fmt.Sprintf("option java_package = %q; %s // %s", value, repeat(1000, "message M# {}"), value)
	folded, _, _ := measure(text)
	if s := must(t, text); strings.Count(folded, "\n") < 5 || !strings.Contains(s.Canonical(), value) || s.file.Messages().Len() != 1000 {
		t.Fatal(folded)
	}
}
