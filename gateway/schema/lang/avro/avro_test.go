package avro

import (
	"fmt"
	"strings"
	"testing"

	"sluice/gateway/schema/lang"
)

// source takes single quotes for double ones.
func source(text string, imports ...string) lang.Source {
	s := lang.Source{Kind: lang.Avro, Text: quotes(text)}
	for i, imported := range imports {
		s.Imports = append(s.Imports, lang.Import{Name: fmt.Sprint("import", i), Text: quotes(imported)})
	}
	return s
}

func quotes(text string) string { return strings.ReplaceAll(text, "'", `"`) }

func parsed(t testing.TB, text string, imports ...string) *Schema {
	t.Helper()
	s, err := Parse(source(text, imports...))
	if err != nil {
		t.Fatalf("%.300s: %v", text, err)
	}
	return s.(*Schema)
}

// record takes each field as its name, a space, its type and whatever follows.
func record(name string, fields ...string) string {
	written := make([]string, len(fields))
	for i, f := range fields {
		field, rest, _ := strings.Cut(f, " ")
		written[i] = fmt.Sprintf("{'name':'%s','type':%s}", field, rest)
	}
	return fmt.Sprintf("{'type':'record','name':'%s','fields':[%s]}", name, strings.Join(written, ","))
}

// ladder is a shallow text of n records, each with some fields of the one before. The last is the field top.
func ladder(n int, bottom, extra string, fields ...string) string {
	rungs := []string{record("R0", "x "+bottom)}
	for i := 1; i < n; i++ {
		var below []string
		for _, f := range fields {
			below = append(below, fmt.Sprintf("%s 'R%d'%s", f, i-1, extra))
		}
		rungs = append(rungs, record(fmt.Sprint("R", i), below...))
	}
	return record("Ladder", "rungs ['null',"+strings.Join(rungs, ",")+"]", fmt.Sprintf("top 'R%d'", n-1))
}

func TestCanonicalIsWhatJavaWrites(t *testing.T) {
	for text, want := range map[string]string{
		"/* licence */ {'type': 'string'} // end":    "'string'",
		"{'x':'a//b\\u003c\\u0001\\n','type':'int'}": "{'type':'int','x':'a//b<\\u0001\\n'}",
		"{'aliases':['a.Old','b.Old'],'z':1e3,'fields':[{'p':[1.50],'order':'ascending','default':'2','type':{'type':'double'},'doc':'','name':'f'}],'doc':'d','name':'a.R','type':'record'}": "" +
			"{'type':'record','name':'R','namespace':'a','doc':'d','fields':[{'name':'f','type':'double','doc':'','default':2.0,'p':[1.5]}],'z':1000.0,'aliases':['Old','b.Old']}",
		record("a.R", "f {'type':'fixed','name':'F','namespace':'a','size':1}", "g 'a.F'", "h {'type':'F'}", "i {'type':'enum','name':'E','namespace':'','symbols':[]}", "j 'E'"): "" +
			"{'type':'record','name':'R','namespace':'a','fields':[{'name':'f','type':{'type':'fixed','name':'F','size':1}},{'name':'g','type':'F'},{'name':'h','type':'F'}," +
			"{'name':'i','type':{'type':'enum','name':'E','namespace':'','symbols':[]}},{'name':'j','type':'E'}]}",
		record("R", "early 'S'", "late "+record("S")): record("R", "early "+record("S"), "late 'S'"),
	} {
		if got := parsed(t, text).Canonical(); got != quotes(want) {
			t.Errorf("%s\n got %s\nwant %s", text, got, quotes(want))
		}
	}
}

func TestNormalizedOrdersPropertiesButNotFields(t *testing.T) {
	a := parsed(t, record("R", "f {'type':'int','b':{'y':1,'x':2},'a':1},'aliases':['q','p']", "g 'int'"))
	b := parsed(t, record("R", "f {'type':'int','a':1,'b':{'x':2,'y':1}},'aliases':['p','q']", "g 'int'"))
	if a.Canonical() == b.Canonical() || a.Normalized() != b.Normalized() {
		t.Errorf("canonical:\n%s\n%s\nnormalized:\n%s\n%s", a.Canonical(), b.Canonical(), a.Normalized(), b.Normalized())
	}
	if parsed(t, record("R", "f 'int'", "g 'int'")).Normalized() == parsed(t, record("R", "g 'int'", "f 'int'")).Normalized() {
		t.Error("the order of fields is lost")
	}
}

func TestReferencesAreNamedInCanonicalAndDefinedInInlined(t *testing.T) {
	zip := "{'type':'fixed','name':'Zip','namespace':'geo','size':5}"
	home, work := record("Home", "zip 'geo.Zip'"), record("Work", "zip "+zip) // the second brings a copy
	text := record("Person", "home 'Home'", "work 'Work'")
	s := parsed(t, text, zip, home, work)
	if s.Canonical() != quotes(text) {
		t.Errorf("canonical is %s", s.Canonical())
	}
	if want := quotes(record("Person", "home "+record("Home", "zip "+zip), "work "+record("Work", "zip 'geo.Zip'"))); s.Inlined() != want {
		t.Errorf("inlined is %s", s.Inlined())
	}
	if fields := s.Root().Fields; fields[0].Type.Fields[0].Type != fields[1].Type.Fields[0].Type {
		t.Error("a named type has two nodes")
	}
}

func TestWhatRealProducersSendIsAccepted(t *testing.T) {
	for _, text := range []string{
		record("org.example.Outer$.Inner$1", "this$0 'int'"),
		record("db-server.inventory.Größe", "f 'int'"),
		record("R", "f 'string','default':null", "g ['null','int'],'default':'x'", "h 'float','default':'NaN'"),
		record("R", "a 'int','aliases':['b']", "b 'int'"),
		"{'type':'error','name':'Oops','fields':[]}",
		"[]",
	} {
		if stored := parsed(t, text).Canonical(); parsed(t, stored).Canonical() != stored {
			t.Errorf("%s is stored as %s, which does not come back", text, stored)
		}
	}
}

func TestOnlyValidLogicalTypesCount(t *testing.T) {
	for text, want := range map[string]string{
		"{'type':'bytes','logicalType':'decimal','precision':4,'scale':2}":            "decimal 4 2",
		"{'type':'fixed','name':'F','size':2,'logicalType':'decimal','precision':4}":  "decimal 4 0",
		"{'type':'fixed','name':'F','size':2,'logicalType':'decimal','precision':5}":  " 0 0",
		"{'type':'bytes','logicalType':'decimal','precision':2,'scale':4}":            " 0 0",
		"{'type':'bytes','logicalType':'decimal','precision':'4'}":                    " 0 0",
		"{'type':'long','logicalType':'timestamp-micros'}":                            "timestamp-micros 0 0",
		"{'type':'string','logicalType':'date'}":                                      " 0 0",
		"{'type':'int','logicalType':'made-up'}":                                      " 0 0",
		"{'type':'fixed','name':'F','size':16,'logicalType':'uuid','precision':true}": "uuid 0 0",
	} {
		s := parsed(t, text)
		if got := fmt.Sprint(s.Root().Logical, " ", s.Root().Precision, " ", s.Root().Scale); got != want || s.Canonical() != quotes(text) {
			t.Errorf("%s is %q, and written %s", text, got, s.Canonical())
		}
	}
}

func TestInvalidSchemasAreRefusedWithTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                 "unexpected EOF",
		"'int' 'int'":                      "more follows",
		"'int' /* open":                    "more follows",
		"5":                                "5 is not a type",
		"{'type':['int']}":                 `"type" that is a string`,
		"{'type':'array'}":                 `array has no "items"`,
		"['int',['long']]":                 "union as a branch",
		"['int',{'type':'int','a':1}]":     "has int twice",
		record("a.R", "f 'Missing'"):       `type "a.Missing" is not defined`,
		record("R", "f 'int'", "f 'long'"): "record R: it has the field f twice",
		record("R", "f "+record("1x")):     `field f: record: the name "1x"`,
		record("R", "f "+record("R")):      "inside itself",
		record("R", "f 'int','order':1"):   `"order" must be`,
		record("R", "f 'int','aliases':1"): `"aliases" must be`,
		record("int"):                      "name of a primitive",
		record("a..R"):                     "names between dots",
		record(strings.Repeat("n", 257)):   "257 bytes",
		"{'type':'record','name':'R'}":     `"fields" must be`,
		"{'type':'fixed','name':'F'}":      `"size" must be`,
		strings.Repeat("[", 400_000):       "nested more than",
		record("R", "f "+record("S"), "g "+record("S", "x 'int'")):                           "S is defined twice",
		"{'type':'enum','name':'E','symbols':['A','A']}":                                     "symbol A twice",
		"{'type':'enum','name':'E','symbols':['A'],'default':'B'}":                           "not one of its symbols",
		strings.Repeat("{'type':'array','items':", 200) + "'int'" + strings.Repeat("}", 200): "nested more than 128",
	} {
		if _, err := Parse(source(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.100s: got %v, want %s", text, err, want)
		}
	}
}

func TestPropertyGivesOnlyStrings(t *testing.T) {
	root := parsed(t, "{'type':'string','java-class':'java.math.BigDecimal','n':1}").Root()
	if got := root.Property("java-class") + root.Property("n") + root.Property("none"); got != "java.math.BigDecimal" {
		t.Errorf("got %q", got)
	}
}

func TestDefaultsThatDoubleAtEachLevelAreNotExpanded(t *testing.T) {
	text := ladder(80, "'int','default':1", ",'default':{}", "a", "b")
	if got := len(parsed(t, text).Inlined()); got > 2*len(text) {
		t.Errorf("%d bytes are written as %d", len(text), got)
	}
}

func FuzzSchema(f *testing.F) {
	list := record("a.List", "n {'type':'int','logicalType':'date'},'default':1e2", "next ['null','List']", "m {'type':'map','values':'string'}")
	f.Add(quotes(list), quotes(ladder(3, "'null'", "", "a", "b")), []byte{2, 0, 0})
	f.Add(quotes("['F',{'type':'enum','name':'E','symbols':['A'],'aliases':['.X']},{'type':'fixed','name':'F','size':0}] /**/"), `"int"`, []byte{0})
	f.Fuzz(func(t *testing.T, text, other string, payload []byte) {
		s, err := Parse(lang.Source{Text: text})
		if err != nil {
			return
		}
		again, err := Parse(lang.Source{Text: s.Canonical()})
		if err != nil || again.Canonical() != s.Canonical() || again.Normalized() != s.Normalized() {
			t.Fatalf("%s does not come back from its canonical text, %s: %v", text, s.Canonical(), err)
		}
		for _, c := range s.Reads(again) {
			if c.Rule != "AMBIGUOUS_FIELD_ALIAS" && c.Rule != "MISSING_UNION_BRANCH" {
				t.Fatalf("%s cannot read itself: %v", text, c)
			}
		}
		if fmt.Sprint(s.Check(payload, nil)) != fmt.Sprint(again.Check(payload, nil)) {
			t.Fatalf("%s and its canonical text differ on %q", text, payload)
		}
		if writer, err := Parse(lang.Source{Text: other}); err == nil && len(s.Reads(writer)) > lang.MaxConflicts {
			t.Fatal("too many conflicts")
		}
	})
}
