package protobuf

import (
	"strings"
	"testing"

	"sluice/gateway/schema/lang"
)

func verdict(reader, writer *Schema) string {
	var found []string
	for _, c := range reader.Reads(writer) {
		found = append(found, strings.TrimSpace(c.Rule+" "+c.Field))
	}
	return strings.Join(found, ", ")
}

func TestReadsFollowsConfluentsRules(t *testing.T) {
	for _, c := range []struct{ syntax, writer, reader, want string }{
		{proto3, `int32 a = 1; string b = 2;`, `int32 renamed = 1; bool c = 3;`, ""},
		{proto3, `int32 a = 1; string b = 2; sint32 c = 3; fixed64 d = 4;`, `E a = 1; bytes b = 2; sint64 c = 3; sfixed64 d = 4; enum E { Z = 0; }`, ""},
		{proto3, `int32 a = 1;`, `sint32 a = 1;`, "FIELD_SCALAR_KIND_CHANGED M.a"},
		{proto3, `float a = 1;`, `fixed32 a = 1;`, "FIELD_SCALAR_KIND_CHANGED M.a"},
		{proto3, `bytes a = 1;`, `M a = 1;`, "FIELD_KIND_CHANGED M.a"},
		{proto3, `map<string, M> a = 1;`, `repeated M a = 1;`, "FIELD_KIND_CHANGED M.a"},
		{proto3, `map<string, int32> a = 1; map<bool, M> b = 2;`, `map<string, int64> renamed = 1;`, ""},
		{proto3, `map<string, int32> a = 1;`, `map<string, string> a = 1;`, "FIELD_SCALAR_KIND_CHANGED M.a"},
		{proto3, `M a = 1; message N {}`, `N a = 1; message N {}`, "FIELD_NAMED_TYPE_CHANGED M.a"},
		{proto3, `message N {} enum E { Z = 0; }`, `message O {}`, "MESSAGE_REMOVED M.N"},
		{proto3, `message N {} message O {}`, `message O {} message N {}`, ""},
		{proto3, `M m = 1; message N { bool a = 1; }`, `M m = 1; message N { double a = 1; }`, "FIELD_SCALAR_KIND_CHANGED M.N.a"},
		{proto3, `bool a = 1; optional bool b = 2;`, `optional bool a = 1; bool c = 3;`, ""},
		{proto3, `bool a = 1;`, `oneof o { bool a = 1; bool b = 2; }`, ""},
		{proto3, `oneof o { bool a = 1; bool b = 2; }`, `oneof renamed { bool a = 1; } bool b = 2;`, ""},
		{proto3, `oneof o { bool a = 1; bool b = 2; }`, ``, ""},
		{proto3, `oneof o { bool a = 1; bool b = 2; }`, `oneof o { bool a = 1; }`, "ONEOF_FIELD_REMOVED M.b"},
		{proto3, `bool a = 1; bool b = 2;`, `oneof o { bool a = 1; bool b = 2; }`, "MULTIPLE_FIELDS_MOVED_TO_ONEOF M.o"},
		{proto3, `oneof o { bool a = 1; } bool b = 2;`, `oneof o { bool a = 1; bool b = 2; }`, "FIELD_MOVED_TO_EXISTING_ONEOF M.b"},
		{proto3, `oneof o { bool a = 1; } oneof p { bool b = 2; }`, `oneof o { bool a = 1; bool b = 2; }`, "FIELD_MOVED_TO_EXISTING_ONEOF M.b"},
		{proto2, `required bool a = 1;`, `required bool b = 2;`, "REQUIRED_FIELD_REMOVED M.a, REQUIRED_FIELD_ADDED M.b"},
		{proto2, `repeated bool a = 1; repeated string b = 2;`, `optional bool a = 1; optional string b = 2;`, "FIELD_NUMERIC_LABEL_CHANGED M.a"},
		{proto2, `optional group G = 1 {}`, `optional G g = 1; message G {}`, "FIELD_KIND_CHANGED M.g"},
		{edition, ``, `bool a = 1 [features.field_presence = LEGACY_REQUIRED];`, "REQUIRED_FIELD_ADDED M.a"},
	} {
		file := func(body string) *Schema { return must(t, c.syntax+"package p; message M {"+body+"}") }
		if got := verdict(file(c.reader), file(c.writer)); got != c.want {
			t.Errorf("{%s} reading {%s}: got %q, want %q", c.reader, c.writer, got, c.want)
		}
	}
	if got := verdict(must(t, "package a; message M {}"), must(t, "package b; message M {}")); got != "PACKAGE_CHANGED" {
		t.Error(got)
	}
}

func TestReadsFollowsFieldsIntoImports(t *testing.T) {
	with := func(zip string) *Schema {
		return must(t, proto3+`import "a"; message M { a.Address to = 1; }`,
			lang.Import{Name: "a", Text: proto3 + `package a; message Address { ` + zip + ` zip = 1; } message Unused { ` + zip + ` u = 1; }`})
	}
	if got := verdict(with("string"), with("int32")); got != "FIELD_SCALAR_KIND_CHANGED Address.zip" {
		t.Fatal(got)
	}
}

func TestConflictsAreBounded(t *testing.T) {
	if n := len(must(t, "message A {}").Reads(must(t, repeat(100, "message M# {}")))); n != lang.MaxConflicts {
		t.Fatal(n)
	}
}
