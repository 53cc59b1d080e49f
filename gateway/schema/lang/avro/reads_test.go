package avro

import (
	"fmt"
	"strings"
	"testing"

	"sluice/gateway/schema/lang"
)

func rules(conflicts []lang.Conflict) string {
	var found []string
	for _, c := range conflicts {
		found = append(found, strings.TrimSpace(c.Rule+" "+c.Field))
	}
	return strings.Join(found, ", ")
}

func TestReadsNamesTheFieldAndJavasRule(t *testing.T) {
	enum := func(rest string) string { return "{'type':'enum','name':'E','symbols':" + rest + "}" }
	list := func(item string) string { return record("List", "item "+item, "next ['null','List']") }
	for _, c := range []struct{ reader, writer, want string }{
		{"'double'", "'int'", ""},
		{"'bytes'", "'string'", ""},
		{"'int'", "'long'", "TYPE_MISMATCH"},
		{"'int'", "'boolean'", "TYPE_MISMATCH"},
		{"'long'", "['int','long']", ""},
		{"'long'", "['null','long']", "TYPE_MISMATCH"},
		{"['null','double']", "['float','null']", ""},
		{"['null','int']", "['null','string']", "MISSING_UNION_BRANCH"},
		{"{'type':'map','values':'int'}", "{'type':'map','values':'long'}", "TYPE_MISMATCH"},
		{"{'type':'fixed','name':'A','size':1}", "{'type':'fixed','name':'B','size':2}", "NAME_MISMATCH, FIXED_SIZE_MISMATCH"},
		{enum("['A']"), enum("['A','B']"), "MISSING_ENUM_SYMBOLS"},
		{enum("['A'],'default':'A'"), enum("['A','B']"), ""},
		{record("a.R"), record("b.R"), ""},
		{"{'type':'record','name':'a.New','aliases':['Old'],'fields':[]}", record("a.Old"), ""},
		{"{'type':'record','name':'a.New','aliases':['Old'],'fields':[]}", record("b.Old"), "NAME_MISMATCH"},
		{record("R", "f 'int','default':null"), record("R", "g 'int'"), ""},
		{record("R", "f 'int','aliases':['g']"), record("R", "g 'int'"), ""},
		{record("R", "f 'int','aliases':['g']"), record("R", "f 'int'", "g 'int'"), "AMBIGUOUS_FIELD_ALIAS f"},
		{record("R", "f "+enum("['A'],'default':'A'")), record("R"), "TYPE_MISMATCH f"},
		{
			record("R", "address "+record("A", "zip 'int'", "city 'string'")), record("R", "address "+record("A", "zip 'string'")),
			"TYPE_MISMATCH address.zip, READER_FIELD_MISSING_DEFAULT_VALUE address.city",
		},
		{
			record("R", "address ['null',"+record("A", "zip 'int'")+"]"), record("R", "address ['null',"+record("A")+"]"),
			"MISSING_UNION_BRANCH address, READER_FIELD_MISSING_DEFAULT_VALUE address.zip",
		},
		{ // Java allows this, having found X readable while it tried A
			"[" + record("A", "x "+record("X", "a ['null','A']")) + "," + record("B", "x 'X'") + "]", record("B", "x "+record("X", "a ['null','B']")),
			"MISSING_UNION_BRANCH, MISSING_UNION_BRANCH x.a",
		},
		{list("'long'"), list("'int'"), ""},
		{list("'int'"), list("'long'"), "TYPE_MISMATCH item"},
	} {
		if got := rules(parsed(t, c.reader).Reads(parsed(t, c.writer))); got != c.want {
			t.Errorf("%s reading %s: got %q, want %q", c.reader, c.writer, got, c.want)
		}
	}
}

func TestReadsIsBounded(t *testing.T) {
	narrow, wide := parsed(t, ladder(80, "'int'", "", "a", "b")), parsed(t, ladder(80, "'long'", "", "a", "b"))
	if got := wide.Reads(narrow); got != nil {
		t.Errorf("a schema with 2^80 paths: %v", got)
	}
	if got := narrow.Reads(wide); len(got) != lang.MaxConflicts {
		t.Errorf("%d conflicts", len(got))
	}

	top := record("Ladder", "top 'R1199'")
	var rungs []string
	for i := range 1200 {
		rungs = append(rungs, record(fmt.Sprint("a", i, ".R"), fmt.Sprintf("f%d 'int'", i)))
	}
	alike := parsed(t, "["+strings.Join(rungs, ",")+"]")
	if got := rules(alike.Reads(alike)); got != lang.TooComplex {
		t.Errorf("a union of records that all have one name: %s", got)
	}
	if _, err := Parse(source(top, ladder(1200, "'int'", "", "a"))); err == nil {
		t.Error("references make a schema too deep to write out, and it is accepted")
	}
	deep := ladder(1200, "'int'", "", "a")
	if got := rules(parsed(t, deep).Reads(parsed(t, strings.Replace(deep, "'name':'rungs'", "'name':'other'", 1)))); got != lang.TooComplex {
		t.Errorf("a chain of 1,200 records: %s", got)
	}
}
