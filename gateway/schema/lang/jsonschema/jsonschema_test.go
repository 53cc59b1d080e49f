package jsonschema

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"sluice/gateway/schema/lang"
)

const (
	draft4    = "'$schema':'http://json-schema.org/draft-04/schema#',"
	draft2019 = "'$schema':'https://json-schema.org/draft/2019-09/schema',"
	draft2020 = "'$schema':'https://json-schema.org/draft/2020-12/schema',"
)

// quotes lets a test write single quotes for double ones.
func quotes(text string) string { return strings.ReplaceAll(text, "'", `"`) }

// source takes each import as a name and a text.
func source(text string, imports ...string) lang.Source {
	s := lang.Source{Kind: lang.JSONSchema, Text: quotes(text)}
	for i := 0; i < len(imports); i += 2 {
		s.Imports = append(s.Imports, lang.Import{Name: imports[i], Text: quotes(imports[i+1])})
	}
	return s
}

func parsed(t testing.TB, text string, imports ...string) *Schema {
	t.Helper()
	s, err := Parse(source(text, imports...))
	if err != nil {
		t.Fatalf("%.300s: %v", text, err)
	}
	return s.(*Schema)
}

func joined(n int, item func(int) string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = item(i)
	}
	return strings.Join(items, ",")
}

// ladder is n definitions above a last one. In each, NEXT refers to the one below.
func ladder(n int, rung, last string) string {
	rungs := joined(n, func(i int) string {
		return fmt.Sprintf("'d%d':%s", i, strings.ReplaceAll(rung, "NEXT", fmt.Sprintf("{'$ref':'#/definitions/d%d'}", i+1)))
	})
	return fmt.Sprintf("{'$ref':'#/definitions/d0','definitions':{%s,'d%d':%s}}", rungs, n, last)
}

func TestCanonicalKeepsOrderAndNormalizedDoesNot(t *testing.T) {
	s := parsed(t, "{ 'type': ['string', 'object'],\n 'required': ['b', 'a'], 'const': {'required': ['<', '1'], 'n': 1.50} }")
	if want := "{'type':['string','object'],'required':['b','a'],'const':{'required':['<','1'],'n':1.50}}"; s.Canonical() != quotes(want) {
		t.Errorf("canonical is %s", s.Canonical())
	}
	if want := "{'const':{'n':1.50,'required':['<','1']},'required':['a','b'],'type':['object','string']}"; s.Normalized() != quotes(want) {
		t.Errorf("normalized is %s", s.Normalized())
	}
	if s.Compiled().DraftVersion != 7 {
		t.Errorf("the draft is %d", s.Compiled().DraftVersion)
	}
}

func TestAReferenceIsFoundByItsNameOrItsID(t *testing.T) {
	zip := "{'$id':'https://example.com/geo/zip','type':'integer','definitions':{'short':{'type':'integer'}}}"
	for _, c := range []struct{ id, ref, name string }{
		{"", "zip.json", "zip.json"},
		{"", "zip.json#/definitions/short", "zip.json"},
		{"", "./geo/zip.json", "geo/zip.json"},
		{"", "https://example.com/geo/zip", "other"},
		{"https://example.com/person", "zip.json", "zip.json"},
		{"https://example.com/person", "zip.json", "https://example.com/zip.json"},
		{"urn:example:person", "com.example.Zip", "com.example.Zip"},
	} {
		text := fmt.Sprintf("{'$id':'%s','properties':{'zip':{'$ref':'%s'}}}", c.id, c.ref)
		s := parsed(t, text, c.name, zip)
		if s.Check([]byte(`{"zip":1}`), nil) != nil || s.Check([]byte(`{"zip":"1"}`), nil) == nil || s.Canonical() != quotes(text) || !strings.Contains(s.Normalized(), `"`+c.ref+`"`) {
			t.Errorf("%+v is not resolved, or is rewritten: %s", c, s.Normalized())
		}
	}
	s := parsed(t, "{'$ref':'list'}", "item", "{'type':'integer'}", "list", "{'items':{'$ref':'item'}}")
	if s.Check([]byte(`["a"]`), nil) == nil {
		t.Error("the reference of a reference is not followed")
	}
}

func TestNothingIsFetched(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = w.Write([]byte("{}"))
	}))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(file, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Chdir(filepath.Dir(file))
	for _, location := range []string{server.URL + "/schema.json", "file://" + file, file, "schema.json"} {
		for _, form := range []string{
			"{'$ref':'%s'}", "{'$schema':'%s'}", "{'$id':'%s.other','items':{'$ref':'schema.json'}}",
			"{" + draft2020 + "'$dynamicRef':'%s'}", "{" + draft2019 + "'$recursiveRef':'%s'}",
		} {
			text := fmt.Sprintf(form, location)
			for _, s := range []lang.Source{source(text), source("{'$ref':'imported'}", "imported", text)} {
				if _, err := Parse(s); err == nil || !strings.Contains(err.Error(), "nothing is ever fetched") {
					t.Errorf("%+v: %v", s, err)
				}
			}
		}
	}
	if n := requests.Load(); n != 0 {
		t.Errorf("%d requests", n)
	}
}

func TestInvalidAndCostlySchemasAreRefusedWithTheCause(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"{", "not JSON"},
		{"{'properties':{'a':{'minLength':'1'}}}", "field properties.a.minLength: got string, want integer"},
		{"{'$ref':'#/definitions/none'}", `"#/definitions/none" not found`},
		{"{'pattern':'(a'}", "missing closing )"},
		{"{'anyOf':[{'not':{'$ref':'#'}}]}", "refers to itself"},
		{"{'maximum':1e9999999}", "exponent"},
		{strings.Repeat("{'not':", 200) + "{}" + strings.Repeat("}", 200), "nested more than"},
		{ladder(100, "NEXT", "{}"), "chain of more than 64"},
		{"{'properties':{" + joined(9000, func(i int) string { return fmt.Sprintf("'%d':true", i) }) + "}}", "8192 objects"},
		{ladder(3000, "{'items':NEXT}", "{}"), "too many different targets"},
		{strings.Repeat("{'not':", 100) + "{'enum':[" + joined(20_000, strconv.Itoa) + "]}" + strings.Repeat("}", 100), "too deep inside"},
		{"{'enum':[" + joined(5000, func(i int) string { return fmt.Sprint(i, "e999") }) + "]}", "131072 values"},
		{"{'properties':{'" + strings.Repeat("x", 2000) + "':{}}}", "1024 bytes"},
		{"{'enum':[" + joined(4000, func(i int) string { return fmt.Sprintf("[%d]", i) }) + "]}", "too many objects and arrays"},
		{"{'allOf':[" + joined(100, func(i int) string { return fmt.Sprintf(`{'pattern':'%d\\pL{1000}'}`, i) }) + "]}", "patterns are too large"},
		{"{" + draft2020 + "'$ref':'https://json-schema.org/draft/2020-12/schema'}", "more than one target"},
		{"{" + draft2020 + "'$dynamicAnchor':'a','$ref':'b','$defs':{'b':{'$id':'b','$dynamicAnchor':'a','items':{'$dynamicRef':'#a'}}}}", "more than one target"},
	} {
		if _, err := Parse(source(c.text)); err == nil || !strings.Contains(err.Error(), c.want) || len(err.Error()) > 1000 {
			t.Errorf("%.100s: got %.1000v, want %s", c.text, err, c.want)
		}
	}
}

func FuzzSchema(f *testing.F) {
	f.Add(quotes("{'properties':{'a':{'$ref':'#'},'b':{'enum':[1,'x']}},'patternProperties':{'^c':{'minimum':1}},'required':['b']}"), "true", []byte(`{"a":{"b":1.0},"b":"x"}`))
	f.Add(quotes("{"+draft2020+"'prefixItems':[{'not':{'const':0}}],'uniqueItems':true,'unevaluatedItems':{'oneOf':[true,{'multipleOf':0.5}]}}"), `{"items":[false]}`, []byte(`[1,2e1]`))
	f.Fuzz(func(t *testing.T, text, other string, payload []byte) {
		s, err := Parse(lang.Source{Text: text})
		if err != nil {
			return
		}
		again, err := Parse(lang.Source{Text: s.Normalized()})
		if err != nil || again.Normalized() != s.Normalized() {
			t.Fatalf("%s does not come back from its normalized text, %s: %v", text, s.Normalized(), err)
		}
		if conflicts := s.Reads(again); conflicts != nil {
			t.Fatalf("%s cannot read itself: %v", text, conflicts)
		}
		if (s.Check(payload, nil) == nil) != (again.Check(payload, nil) == nil) {
			t.Fatalf("%s and its normalized text differ on %q", text, payload)
		}
		if writer, err := Parse(lang.Source{Text: other}); err == nil && len(s.Reads(writer)) > lang.MaxConflicts {
			t.Fatal("too many conflicts")
		}
	})
}
