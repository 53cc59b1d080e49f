package jsonschema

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

func TestReadsNamesTheFieldAndConfluentsRule(t *testing.T) {
	const (
		a, ab      = "'properties':{'a':I}", "'properties':{'a':I,'b':S}"
		closed     = ",'additionalProperties':false"
		nullable   = "'oneOf':[{'type':'null'},{'type':'object','properties':{'zip':%s}}]"
		list       = "'properties':{'item':%s,'next':{'$ref':'#'}}"
		composed   = draft2020 + "'allOf':[{%s}],'unevaluatedProperties':false"
		branching  = draft2020 + "'anyOf':[{'properties':{'a':%s}},S],'unevaluatedProperties':false"
		conditions = "'if':{'required':['%s']},'then':{'properties':{'b':%s}}"
	)
	short := strings.NewReplacer(":I", ":{'type':'integer'}", ":S", ":{'type':'string'}", ":N", ":{'type':'number'}",
		"[I", "[{'type':'integer'}", ",S", ",{'type':'string'}", "[N", "[{'type':'number'}")
	f := fmt.Sprintf
	// backward is what the second has against reading the first, and forward the reverse.
	for _, c := range []struct{ first, second, backward, forward string }{
		{"'title':'a','x-own':1", "'description':'b','default':3", "", ""},
		{"'type':'integer'", "'type':'number'", "", "TYPE_NARROWED"},
		{"'type':'string'", "'type':['string','null']", "", "TYPE_CHANGED"},
		{"'type':['integer','string']", "'oneOf':[I,S]", "", ""},
		{"'enum':[1]", "'enum':[2,1.0]", "", "ENUM_ARRAY_NARROWED"},
		{"'const':1", "'const':2", "ENUM_ARRAY_CHANGED", "ENUM_ARRAY_CHANGED"},
		{"'enum':['a']", "'type':'string','maxLength':1", "", "TYPE_NARROWED"},
		{"'enum':[1,2]", "'anyOf':[{'const':1},{'const':2}]", "", ""},
		{"'maxLength':2,'minLength':2", "'maxLength':3", "", "MAX_LENGTH_DECREASED, MIN_LENGTH_ADDED"},
		{"'pattern':'a'", "'pattern':'b','format':'date'", "FORMAT_ADDED, PATTERN_CHANGED", "PATTERN_CHANGED"},
		{"'minimum':1,'exclusiveMaximum':5", "'minimum':0,'maximum':5", "", "EXCLUSIVE_MAXIMUM_ADDED, MINIMUM_INCREASED"},
		{"'multipleOf':0.2", "'multipleOf':0.1", "", "MULTIPLE_OF_EXPANDED"},
		{a, ab, "PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL b", ""},
		{a + closed, ab + closed, "", "PROPERTY_REMOVED_FROM_CLOSED_CONTENT_MODEL b"},
		{a + closed, a, "", "ADDITIONAL_PROPERTIES_REMOVED"},
		{a + ",'additionalProperties':S", ab, "", "ADDITIONAL_PROPERTIES_NARROWED"},
		{"'additionalProperties':I", "'additionalProperties':N", "", "TYPE_NARROWED *"},
		{
			"'patternProperties':{'^a':N}", a + ",'patternProperties':{'^a':N}",
			"PROPERTY_ADDED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL a, TYPE_NARROWED a", "",
		},
		{
			"'properties':{'a':N},'additionalProperties':I", "'additionalProperties':I",
			"PROPERTY_REMOVED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL a, TYPE_NARROWED a", "",
		},
		{a, a + ",'patternProperties':{'^x':S}", "PATTERN_PROPERTY_ADDED", ""},
		{a + closed, a + closed + ",'patternProperties':{'^x':S}", "", "PATTERN_PROPERTY_REMOVED"},
		{a, a + ",'required':['a']", "REQUIRED_ATTRIBUTE_ADDED a", ""},
		{a, "'properties':{'a':{'type':'integer','default':1}},'required':['a']", "", ""},
		{a + closed, ab + closed + ",'required':['b']", "REQUIRED_PROPERTY_ADDED_TO_UNOPEN_CONTENT_MODEL b", "PROPERTY_REMOVED_FROM_CLOSED_CONTENT_MODEL b"},
		{"'maxProperties':1", "'minProperties':1", "MIN_PROPERTIES_ADDED", "MAX_PROPERTIES_ADDED"},
		{"'propertyNames':{'maxLength':1}", "'propertyNames':{'maxLength':2}", "", "PROPERTY_NAMES_NARROWED"},
		{"'dependencies':{'a':['b']}", draft2019 + "'dependentRequired':{'a':['b','c']}", "DEPENDENCY_ARRAY_EXTENDED a", ""},
		{"'dependencies':{'a':['b']}", "'dependencies':{'a':{'maxProperties':3}}", "DEPENDENCY_SCHEMA_ADDED a", "DEPENDENCY_ARRAY_ADDED a"},
		{"'items':I", "'items':N,'uniqueItems':true", "UNIQUE_ITEMS_ADDED", "TYPE_NARROWED"},
		{"'maxItems':1", "'items':S", "SCHEMA_ADDED", "MAX_ITEMS_ADDED"},
		{"'items':[I]", draft2020 + "'prefixItems':[I,S]", "ITEM_ADDED_TO_OPEN_CONTENT_MODEL 1", ""},
		{"'items':[I],'additionalItems':false", "'items':[I,S]", "", "ITEM_REMOVED_FROM_CLOSED_CONTENT_MODEL 1, ADDITIONAL_ITEMS_REMOVED"},
		{"'contains':I", "'contains':N", "", "CONTAINS_CHANGED"},
		{"'contains':I", draft2019 + "'contains':I,'minContains':2", "MIN_CONTAINS_INCREASED", ""},
		{"'oneOf':[I,S]", "'oneOf':[{'type':'null'},S,{'type':'integer'}]", "", "SUM_TYPE_NARROWED"},
		{"'oneOf':[{'minimum':1},{'maximum':2}]", "'anyOf':[{'minimum':1},{'maximum':2}]", "", "COMBINED_TYPE_CHANGED"},
		{"'allOf':[N]", "'allOf':[N,{'minimum':0}]", "PRODUCT_TYPE_EXTENDED, MINIMUM_ADDED", ""},
		{f(nullable, "{'type':'integer'}"), f(nullable, "{'type':'number'}"), "", "COMBINED_TYPE_SUBSCHEMAS_CHANGED, TYPE_NARROWED zip"},
		{"'not':N", "'not':I", "", "NOT_TYPE_EXTENDED"},
		{f(conditions, "a", "{'type':'integer'}"), f(conditions, "a", "{'type':'number'}"), "", "TYPE_NARROWED b"},
		{f(conditions, "a", "false"), f(conditions, "c", "false"), "CONDITION_CHANGED", "CONDITION_CHANGED"},
		{f(list, "{'type':'integer'}"), f(list, "{'type':'number'}"), "", "TYPE_NARROWED item"},
		{f(composed, a), f(composed, ab), "", "PROPERTY_REMOVED_FROM_CLOSED_CONTENT_MODEL b"},
		{f(branching, "{'title':'x'}"), f(branching, "{'title':'y'}"), "", ""},
		{f(branching, "{'minimum':1}"), f(branching, "{'minimum':1}") + ",'maxProperties':9", "MAX_PROPERTIES_ADDED, UNEVALUATED_PROPERTIES_NARROWED", "UNEVALUATED_PROPERTIES_NARROWED"},
	} {
		first, second := parsed(t, "{"+short.Replace(c.first)+"}"), parsed(t, "{"+short.Replace(c.second)+"}")
		if backward, forward := rules(second.Reads(first)), rules(first.Reads(second)); backward != c.backward || forward != c.forward {
			t.Errorf("from %s to %s:\n got %q and %q\nwant %q and %q", c.first, c.second, backward, forward, c.backward, c.forward)
		}
	}
}

func TestAChangeInAReferenceIsSeen(t *testing.T) {
	text := "{'properties':{'zip':{'$ref':'zip'}}}"
	if got := rules(parsed(t, text, "zip", "{'type':'string'}").Reads(parsed(t, text, "zip", "{'type':'integer'}"))); got != "TYPE_CHANGED zip" {
		t.Errorf("got %q", got)
	}
}

func TestWhatRestedOnAFalseAssumptionIsForgotten(t *testing.T) {
	// Trying the first branch finds "inner" readable if "outer" is, which it then is not.
	text := "{'anyOf':[{'$ref':'#/definitions/outer'},{'properties':{'a':{'$ref':'#/definitions/inner'}}}],'definitions':{%s}}"
	definitions := "'outer':{'properties':{'a':{'$ref':'#/definitions/inner'},'z':{'type':'%s'}}},'inner':{'properties':{'back':{'$ref':'#/definitions/outer'}}}"
	reader := parsed(t, fmt.Sprintf(text, fmt.Sprintf(definitions, "string")))
	writer := parsed(t, fmt.Sprintf("{'$ref':'#/definitions/outer','definitions':{%s}}", fmt.Sprintf(definitions, "integer")))
	payload := []byte(`{"a":{"back":{"z":1}},"z":1}`)
	if writer.Check(payload, nil) != nil || reader.Check(payload, nil) == nil || reader.Reads(writer) == nil {
		t.Errorf("the writer says %v, the reader %v, and the conflicts are %v", writer.Check(payload, nil), reader.Check(payload, nil), reader.Reads(writer))
	}
}

func TestACauseIsNotHiddenByTheRecursionThatItBreaks(t *testing.T) {
	others := "'additionalProperties':{'$ref':'#','patternProperties':{'a':{'anyOf':[true,true],'type':'null'},'b':{'$ref':'#'}}}"
	patterns := ",'patternProperties':{'a':{'properties':{'a':{'$ref':'#'},'b':true}},'c':{'$ref':'#'}}"
	if got := rules(parsed(t, "{"+draft2020+others+"}").Reads(parsed(t, "{"+draft2020+others+patterns+"}"))); !strings.HasPrefix(got, "PATTERN_PROPERTY_REMOVED") {
		t.Errorf("got %s", got)
	}
}

func TestReadsIsBounded(t *testing.T) {
	rung := "{'properties':{'a':NEXT,'b':NEXT}}"
	narrow, wide := parsed(t, ladder(80, rung, "{'type':'integer'}")), parsed(t, ladder(80, rung, "{'type':'number'}"))
	if got := wide.Reads(narrow); got != nil {
		t.Errorf("a schema with 2^80 paths: %v", got)
	}
	if got := narrow.Reads(wide); len(got) == 0 || got[0].Rule != "TYPE_NARROWED" {
		t.Errorf("the other way: %v", got)
	}

	events := func(n int, of string) *Schema {
		return parsed(t, "{'oneOf':["+joined(n, func(i int) string {
			return fmt.Sprintf("{'type':'object','properties':{'kind':{'const':%d},'n':{'type':'%s'}}}", i, of)
		})+"]}")
	}
	if got := events(301, "number").Reads(events(300, "integer")); got != nil {
		t.Errorf("a union of 300, each changed: %v", got)
	}

	choices := joined(40, func(i int) string { return fmt.Sprintf("{'anyOf':[{'required':['a%d']},{'required':['b%d']}]}", i, i) })
	reader, writer := parsed(t, "{'maxProperties':2}"), parsed(t, "{'allOf':["+choices+",{'anyOf':[{'maxProperties':1},{'maxProperties':2}]}]}")
	if got := rules(reader.Reads(writer)); got != lang.TooComplex {
		t.Errorf("2^40 cases: %s", got)
	}
}
