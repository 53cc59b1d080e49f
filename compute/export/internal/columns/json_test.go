package columns

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"sluice/gateway/record"
	"sluice/gateway/schema/lang"
	"sluice/gateway/schema/lang/protobuf"
	"sluice/gateway/schema/lang/pulsar"
)

const personSchema = `{"type":"object","definitions":{"place":{"type":"object","additionalProperties":false,"properties":{"zip":{"type":"integer"}}}},
	"allOf":[{"properties":{"ok":{"type":"boolean"}}}],
	"properties":{
		"name":{"type":["string","null"]}, "score":{"type":["integer","number"]}, "mood":{"enum":["up","down"]},
		"home":{"oneOf":[{"type":"null"},{"$ref":"#/definitions/place"}]}, "ids":{"type":"array","items":{"type":"integer"}},
		"counts":{"type":"object","additionalProperties":{"type":"integer"}}, "either":{"type":["string","integer"]}, "boss":{"$ref":"#"}}}`

const person = ` { "name" : "a\n\u00e9\"" , "score":1e2, "ok":true,"mood":"up","home":{"zip":1.0},"ids":[1 ,null,-9223372036854775808],
	"counts":{"a":1,"\u0062":2},"either":"x","boss":{"name":"}"}, "more":[ {} ],"ok":false} `

func TestJSONSchema(t *testing.T) {
	s := parse(lang.JSONSchema, personSchema)
	r := newRig(t, s)
	r.expectColumns("boss:string counts:map<key:string value:long> either:string home:struct<zip:long> ids:list<element:long> mood:string name:string ok:boolean score:double _rest:string")
	for payload, reason := range map[string]string{
		`{"ids":[1,"2"]}`:               `field ids: "2" is not of type long`,
		`{"ids":[9223372036854775808]}`: "is not of type long",
		`{"home":{"zip":1.5}}`:          "field home.zip: 1.5 is not of type long",
		`{"home":{"city":1}}`:           `the member "city" is not in its schema`,
		`{"counts":{"a":1,"a":1}}`:      `the key "a" twice`,
		`{"score":1e999}`:               "is not of type double",
		`[]`:                            "[] is not of type struct",
		`{`:                             "it is not JSON",
		"{\"name\":\"\xff\"}":           "not UTF-8",
	} {
		r.refuses(s, []byte(payload), reason)
	}
	r.add(s, []byte(person))
	r.add(s, []byte(`{"home":null,"ids":[],"counts":{},"either":7}`))
	r.add(s, []byte(`null`))
	r.expect(
		`[_rest:{"more":[ {} ],"ok":true} boss:{"name":"}"} counts:[a:1 b:2] either:"x" home:[zip:1] ids:[1 <nil> -9223372036854775808] mood:up name:a`+"\n"+`é" ok:false score:100]`,
		"[counts:[] either:7 ids:[]]", "[]")
}

const pulsarPerson = `{"type":"record","name":"P","fields":[{"name":"ID","type":"int"},{"name":"isOpen","type":"boolean","default":false},
	{"name":"f","type":["null","float"]},{"name":"e","type":["null",{"type":"enum","name":"E","symbols":["A","B"]}]},
	{"name":"at","type":["null",{"type":"long","logicalType":"timestamp-millis"}]},{"name":"u","type":["null","int","string"]},
	{"name":"tags","type":["null",{"type":"array","items":"string"}]}]}`

func TestPulsarJSONAsEachClientWritesIt(t *testing.T) {
	s := parse(pulsar.JSON.Kind(), pulsarPerson)
	r := newRig(t, s)
	r.expectColumns("ID:int isOpen:boolean f:float e:string at:string u:string tags:list<element:string> _rest:string")
	r.refuses(s, []byte(`{"ID":"one"}`), "field ID")
	r.add(s, []byte(`{"ID":1,"open":true,"f":"NaN","e":"A","at":1.5,"u":"x","tags":["t"]}`))
	r.add(s, []byte(`{"id":2,"f":0.5,"e":1,"at":"2020-01-01","u":3,"tags":null,"new":1}`))
	r.expect(`[ID:1 at:1.5 e:A f:NaN isOpen:true tags:[t] u:"x"]`, `[ID:2 _rest:{"new":1} at:2020-01-01 e:B f:0.5 u:3]`)
}

func TestPulsarPrimitives(t *testing.T) {
	be := func(n int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }
	for _, c := range []struct {
		typ           pulsar.Type
		payload       []byte
		column, value string
	}{
		{pulsar.String, []byte("é"), "string", "é"},
		{pulsar.Bool, []byte{1}, "boolean", "true"},
		{pulsar.Int8, []byte{0xff}, "int", "-1"},
		{pulsar.Int16, []byte{0x80, 0}, "int", "-32768"},
		{pulsar.Int32, []byte{0, 0, 1, 0xff}, "int", "511"},
		{pulsar.Int64, be(math.MinInt64), "long", "-9223372036854775808"},
		{pulsar.Float, []byte{0xbf, 0xc0, 0, 0}, "float", "-1.5"},
		{pulsar.Double, be(int64(math.Float64bits(0.1))), "double", "0.1"},
		{pulsar.Timestamp, be(1500), "timestamptz", "1970-01-01T00:00:01.5"},
		{pulsar.Instant, append(be(60), 0, 0, 4, 0), "timestamptz", "1970-01-01T00:01:00.000001"},
		{pulsar.LocalDate, be(31), "date", "1970-02-01"},
		{pulsar.LocalTime, be(3_600e9), "time", "3600000000us"},
		{pulsar.LocalDateTime, append(be(-1), be(3_600e9)...), "timestamp", "1969-12-31T01:00:00"},
	} {
		s := parse(c.typ.Kind(), "")
		r := newRig(t, s)
		r.expectColumns("value:" + c.column)
		r.refuses(s, append(slices.Clone(c.payload), 0xff), "a value of type "+c.typ.String())
		r.add(s, c.payload)
		r.expect("[value:" + c.value + "]")
	}
}

func TestWhatPulsarDoesNotDescribeIsBytes(t *testing.T) {
	for _, s := range []source{parse(pulsar.String.Kind(), "ISO-8859-1"), parse(pulsar.Protobuf.Kind(), pulsarPerson)} {
		r := newRig(t, s)
		r.add(s, []byte{0xe9})
		r.expect("[value:0xe9]")
	}
}

func TestPulsarNativeProtobuf(t *testing.T) {
	definition := proto3(`message M { int32 n = 1; }`)
	info := must(pulsar.View(lang.Protobuf, definition.Schema.(*protobuf.Schema), nil))
	s := parse(info.Type.Kind(), string(info.Data))
	r := newRig(t, s)
	r.add(s, definition.marshal("n:4"))
	r.expect("[n:4]")
}

func pair(encoding string) source {
	return parse(pulsar.KeyValue.Kind(), `{"version":1,"encoding":"`+encoding+`","key":{"type":"STRING"},
		"value":{"type":"AVRO","schema":"{\"type\":\"record\",\"name\":\"V\",\"fields\":[{\"name\":\"n\",\"type\":\"int\"}]}"}}`)
}

func TestPulsarKeyValue(t *testing.T) {
	inline, separated := pair("INLINE"), pair("SEPARATED")
	r := newRig(t, inline, separated)
	r.expectColumns("key:string value:struct<n:int>")
	r.refuses(inline, []byte("\x00\x00\x00\x01k\x00\x00\x00\x00"), "field value.n: the payload ends too soon")
	r.add(inline, []byte("\x00\x00\x00\x01k\x00\x00\x00\x01\x02"))
	r.add(inline, []byte("\x00\x00\x00\x01k\xff\xff\xff\xff"))
	r.add(separated, wire(2))
	if err := r.Append(0, &record.Record{Key: []byte("s"), Value: wire(3)}, separated.shape, wire(3)); err != nil {
		t.Fatal(err)
	}
	r.expect("[key:k value:[n:1]]", "[key:k]", "[value:[n:2]]", "[key:s value:[n:3]]")
}
