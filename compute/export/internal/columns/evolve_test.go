package columns

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"sluice/gateway/schema/lang"
)

func TestVersionsOfAnAvroSchemaShareAFile(t *testing.T) {
	inner := func(fields string) string {
		return `{"name":"in","type":{"type":"array","items":{"type":"record","name":"In","fields":[` + fields + `]}}}`
	}
	v1 := avroRecord(`{"name":"n","type":"int"},{"name":"f","type":"float"},{"name":"old","type":"string"},{"name":"gone","type":"int"},` +
		inner(`{"name":"x","type":"int"}`))
	v2 := avroRecord(`{"name":"new","aliases":["old"],"type":["null","string"]},{"name":"f","type":"double"},{"name":"n","type":"long"},` +
		inner(`{"name":"y","type":"boolean"},{"name":"x","type":"string"}`))
	v3 := avroRecord(`{"name":"new","type":"string"},{"name":"n","type":"string"},{"name":"in","type":{"type":"array","items":"int"}}`)
	r := newRig(t, v1, v2, v3)
	r.expectColumns("n:long f:double old:string gone:int in:list<element:struct<x:int y:boolean x_string:string>> n_string:string in_list:list<element:int>")
	r.add(v2, v2.encode(`{"new":{"string":"b"},"f":0.1,"n":5000000000,"in":[{"y":true,"x":"s"}]}`))
	r.add(v1, v1.encode(`{"n":-1,"f":0.5,"old":"a","gone":2,"in":[{"x":1},{"x":2}]}`))
	r.add(v3, v3.encode(`{"new":"c","n":"many","in":[4]}`))
	r.expect(
		"[f:0.1 in:[[x_string:s y:true]] n:5000000000 old:b]",
		"[f:0.5 gone:2 in:[[x:1] [x:2]] n:-1 old:a]",
		"[in_list:[4] n_string:many old:c]")
}

func TestADecimalGainsDigitsButKeepsItsScale(t *testing.T) {
	v1, v2, v3 := parse(lang.Avro, decimal(5, 2)), parse(lang.Avro, decimal(30, 2)), parse(lang.Avro, decimal(5, 1))
	r := newRig(t, v1, v2, v3)
	r.expectColumns("value:decimal(30,2) value_decimal:decimal(5,1)")
	r.add(v1, wire("\x85"))
	r.add(v3, wire("\x85"))
	r.expect("[value:-1.23]", "[value_decimal:-12.3]")
}

func TestAProtobufFieldIsKnownByItsNumber(t *testing.T) {
	v1 := proto3(`message M { string a = 1; string b = 2; int32 n = 3; }`)
	swapped := proto3(`message M { string b = 1; string a = 2; int64 count = 3; }`)
	other := proto3(`message M {} message Other { string c = 1; string a = 2; }`, 1)
	r := newRig(t, v1, swapped, other)
	r.expectColumns("a:string b:string n:long c:string")
	r.add(v1, v1.marshal(`a:"one" b:"two" n:-3`))
	r.add(swapped, swapped.marshal(`b:"one" a:"two" count:3`))
	r.add(other, other.marshal(`c:"c" a:"a"`, 1))
	r.expect("[a:one b:two n:-3]", "[a:one b:two n:3]", "[a:a c:c]")
}

func TestNamesNeverCollide(t *testing.T) {
	s := parse(lang.JSONSchema, `{"properties":{"ID":{},"id":{},"_Offset":{},"_json":{},"_partition":{},"_rest":{},"a.b":{},"a_b":{},"":{},"é":{}}}`)
	r := newRig(t, s, source{})
	r.add(s, []byte(`{"ID":1,"id":2,"_Offset":3,"_json":4,"_partition":5,"_rest":6,"a.b":7,"a_b":8,"":9,"\u00e9":10,"z":11}`))
	r.add(source{}, []byte("12"))
	r.expect(`[ID:1 _:9 _Offset_2:3 _json_2:4 _partition_2:5 _rest:{"z":11} _rest_2:6 a_b:7 a_b_2:8 id_2:2 é:10]`, "[_json:12]")
}

func TestLongNamesAreCutAndStayDistinct(t *testing.T) {
	long := strings.Repeat("é", 100)
	s := parse(lang.JSONSchema, `{"additionalProperties":false,"properties":{"`+long+`a":{},"`+long+`b":{}}}`)
	r := newRig(t, s)
	r.add(s, []byte(`{"`+long+`a":1,"`+long+`b":2}`))
	if got, table := scalars(r.values()[0]), string(must(json.Marshal(r.table))); len(got) != 2 || strings.Contains(table, long[:maxNameBytes]) {
		t.Errorf("got %v, in the table %s", got, table)
	}
}

func TestAppendAsksForWhatEvolveWouldChange(t *testing.T) {
	v1 := avroRecord(`{"name":"n","type":{"type":"array","items":"int"}}`)
	r := newRig(t, v1)
	for _, s := range []source{
		{},
		avroRecord(`{"name":"n","type":{"type":"array","items":"long"}}`),
		avroRecord(`{"name":"m","aliases":["n"],"type":{"type":"array","items":"int"}}`),
	} {
		if err := r.try(s, wire(0)); !errors.Is(err, ErrEvolve) {
			t.Errorf("got %v", err)
		}
	}
	r.expect()
	next, lastID, err := Evolve(r.table, 50, nil)
	if f, _ := next.FindFieldByName(jsonColumn); err != nil || f.ID != 51 || lastID != 52 || next.ID != r.table.ID+1 {
		t.Errorf("after id 50: %v, %d, %v", next, lastID, err)
	}
}

func TestAFullTableRefusesMoreColumns(t *testing.T) {
	var wide []source
	for i := range maxTableLeaves / maxShapeLeaves {
		wide = append(wide, avroRecord(numbered(fmt.Sprintf(`{"name":"f%d_%%d","type":"int"}`, i), maxShapeLeaves)))
	}
	var u *Undecodable
	if _, _, err := Evolve(evolved(wide[1:]...), 0, wide[0].shape); !errors.As(err, &u) {
		t.Errorf("got %v", err)
	}
}
