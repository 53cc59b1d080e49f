package jsonschema

import (
	"fmt"
	"strings"
	"testing"
)

func TestCheckSaysWhatIsWrongAndWhere(t *testing.T) {
	person := "{'properties':{'address':{'oneOf':[{'type':'null'},{'type':'object','properties':{'zip':{'type':'integer'}},'required':['zip']}]}}}"
	tree := "'type':'array','items':"
	for _, c := range []struct{ schema, payload, want string }{
		{person, "{'address':{'zip':1.0}}", ""},
		{person, "{'address':{'zip':'1'}}", "field address.zip: got string, want integer"},
		{person, "{'address':{}}", "field address: missing property"},
		{person, "{} {}", "not JSON"},
		{person, "", "not JSON"},
		{person, "'\xff'", "not UTF-8"},
		{"{'items':{'format':'date'}}", "['2024-02-29','2023-02-29']", "field 1: "},
		{"{" + draft2020 + "'format':'date'}", "'soon'", ""},
		{"{" + draft4 + "'maximum':1,'exclusiveMaximum':true}", "1", "exclusiveMaximum"},
		{"{'$ref':'#/definitions/a','const':1,'definitions':{'a':{}}}", "2", ""},
		{"{'propertyNames':{'maxLength':1}}", "{'ab':1}", "invalid propertyName 'ab'"},
		{"{'uniqueItems':true}", "[[1,[2]],[[1],2],-1,1,'1',10,0.1]", ""},
		{"{'uniqueItems':true}", "[{'a':10,'b':0},2,{'b':-0.0,'a':0.10e2}]", "items at 0 and 2 are equal"},
		{`{'pattern':'^\\u00e9+$'}`, "'éé'", ""},
		{"{'pattern':'^a$'}", "'" + strings.Repeat("b", 10_000) + "'", "does not match pattern"},
		{"{'properties':{'p':{'pattern':'^(?!x)'}}}", "{'q':'a'}", ""},
		{"{'properties':{'p':{'not':{'pattern':'^(?!x)'}}}}", "{'p':'a'}", "field p: the pattern"},
		{"{" + draft2019 + "'$recursiveAnchor':true," + tree + "{'$recursiveRef':'#'}}", "[[],[1]]", "field 1.0: "},
		{"{" + draft2020 + "'$dynamicAnchor':'n'," + tree + "{'$dynamicRef':'#n'}}", "[[],[1]]", "field 1.0: "},
		{"{'$ref':'http://json-schema.org/draft-07/schema#'}", "{'minLength':-1}", "field minLength: "},
	} {
		err := parsed(t, c.schema).Check([]byte(quotes(c.payload)), nil)
		if (err == nil) != (c.want == "") || err != nil && (!strings.Contains(err.Error(), c.want) || len(err.Error()) > 400) {
			t.Errorf("%s with %.60s: got %.500v, want %q", c.schema, c.payload, err, c.want)
		}
	}
}

func TestCheckIsBounded(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	twice := "{'allOf':[{'items':{'$ref':'#'}},{'items':{'$ref':'#'}}]}"
	for _, c := range []struct{ schema, payload, want string }{
		{ladder(30, "{'allOf':[NEXT,NEXT,NEXT]}", "{}"), "1", "too long"},
		{"{'propertyNames':{'$ref':'big'}}", `{"a":1}`, "too long"},
		{twice, nested(4), ""},
		{twice, nested(100), "too long"},
		{"{'items':{'$ref':'#'}}", nested(maxDepth), ""},
		{"{}", nested(1 << 20), "nested more than"},
		{"{}", "[" + strings.Repeat("0,", maxPayloadValues) + "0]", "values"},
		{"{'items':{'multipleOf':7e-999}}", "[" + strings.Repeat("7,", 50_000) + "7]", "too long"},
		{"{'items':{'minimum':0}}", "[" + strings.Repeat("7e999,", 50_000) + "7]", "too long"},
		{"{'minimum':0}", "1e9999999", "exponent"},
		{"{'minimum':0}", strings.Repeat("9", 1000), "digits"},
		{"{'pattern':'(a|b){1000}c(a|b){1000}'}", `"` + strings.Repeat("a", 1<<20) + `"`, "too long"},
		{"{'uniqueItems':true,'items':{'properties':{'n':{'type':'integer'}}}}", "[" + joined(10_000, func(i int) string { return fmt.Sprintf(`{"n":%d}`, i) }) + "]", ""},
	} {
		err := parsed(t, c.schema, "big", ladder(30, "{'anyOf':[NEXT,NEXT]}", "false")).Check([]byte(c.payload), nil)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.60s with %.60s: got %v, want %q", c.schema, c.payload, err, c.want)
		}
	}
}
