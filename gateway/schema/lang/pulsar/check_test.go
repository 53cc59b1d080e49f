package pulsar

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func expect(t *testing.T, info Info, payload, want string) {
	t.Helper()
	err := must(t, info).Check([]byte(payload), nil)
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s %.60q: got %.300v, want %q", info.Type, payload, err, want)
	}
}

func TestPrimitivesHaveTheirWidths(t *testing.T) {
	for typ, width := range map[Type]int{
		Bool: 1, Int8: 1, Int16: 2, Int32: 4, Int64: 8, Float: 4, Double: 8,
		Date: 8, Time: 8, Timestamp: 8, Instant: 12, LocalDate: 8, LocalTime: 8, LocalDateTime: 16,
	} {
		zeros := strings.Repeat("\x00", width)
		expect(t, Info{Type: typ}, zeros, "")
		expect(t, Info{Type: typ}, zeros[1:], fmt.Sprintf("has %d bytes", width))
		expect(t, Info{Type: typ}, zeros+"\x00", fmt.Sprintf("has %d bytes", width))
	}
	expect(t, Info{Type: Instant}, strings.Repeat("\x7f", 12), "within a second")
	expect(t, Info{Type: LocalDateTime}, strings.Repeat("\x7f", 16), "within a day")
	expect(t, Info{Type: String}, "é", "")
	expect(t, Info{Type: String}, "\xe9", "UTF-8")
	expect(t, Info{Type: String, Properties: map[string]string{"__charset": "ISO-8859-1"}}, "\xe9", "")
}

func TestProtobufPayloads(t *testing.T) {
	expect(t, infoOf(Protobuf, recordOf(idField)), "\x08\x01", "")
	expect(t, infoOf(Protobuf, recordOf(idField)), "\x0a\x09", "cut short")
	expect(t, nativeOf("Field", typeFiles()), "\x22\x01a", "")
	expect(t, nativeOf("Field", typeFiles()), "\x20\x01", "field name")
}

func TestPairsCheckEachHalf(t *testing.T) {
	both := pairOf(inline, infoOf(Int8, ""), infoOf(JSON, recordOf(idField)))
	const null = "\xff\xff\xff\xff"
	for payload, want := range map[string]string{
		string(join([]byte("k"), []byte(`{"id":1}`))): "",
		null + null:                             "",
		string(join(nil, []byte(`{"id":1}`))):   "the key: a value of type INT8",
		string(join([]byte("k"), []byte(`{}`))): "the value: field id",
		null + "\x00\x00\x00\x09a":              "should have 9 bytes",
		null + null + "a":                       "1 bytes follow",
	} {
		expect(t, both, payload, want)
	}
	both.Properties["kv.encoding.type"] = separated
	expect(t, both, `{"id":1}`, "")
	expect(t, both, `{"id":"1"}`, "the value: field id")
}

const person = `{"type":"record","name":"Person","namespace":"a.b","fields":[
	{"name":"ID","type":"int"},
	{"name":"isOpen","type":"boolean","default":false},
	{"name":"friend","type":["null","Person"]},
	{"name":"tags","type":{"type":"array","items":"string","java-class":"java.util.List"},"default":[]},
	{"name":"scores","type":{"type":"map","values":"double"},"default":{}},
	{"name":"photo","type":"bytes","default":""},
	{"name":"hash","type":{"type":"fixed","name":"Hash","size":2},"default":"00"},
	{"name":"mood","type":["null",{"type":"enum","name":"Mood","symbols":["UP","DOWN"]}]},
	{"name":"born","type":["null",{"type":"long","logicalType":"timestamp-millis"}]},
	{"name":"cash","type":["null",{"type":"string","java-class":"java.math.BigDecimal"}]},
	{"name":"initial","type":["null",{"type":"int","java-class":"java.lang.Character"}]},
	{"name":"since","type":["null",{"type":"record","name":"Date","namespace":"java.util","fields":[]}]}]}`

func TestJSONIsCheckedAsClientsWriteIt(t *testing.T) {
	fromGo, _ := json.Marshal(struct {
		ID     int `json:"id"`
		Tags   []string
		Scores map[string]float64
		Photo  []byte
		Hash   [2]byte
		Born   time.Time
	}{Photo: []byte{0xff}})
	for payload, want := range map[string]string{
		string(fromGo): "",
		`{"ID":1,"open":true,"mood":"UP","born":1.5E9,"cash":0.10,"initial":"x","since":17,"scores":{"a":"NaN"},"getter":[{"}":"\""}]}`: "",
		"{\n\"\\u0049D\" : -2147483648 , \"friend\" : {\"ID\":2,\"friend\":null} }":                                                     "",
		`{"ID":2147483648}`:                     "field ID: 2147483648 is not of type int",
		`{"ID":1.5}`:                            "field ID: 1.5",
		`{"ID":null}`:                           "field ID: null",
		`{"ID":1,"open":1}`:                     "field isOpen",
		`{"ID":1,"friend":{}}`:                  "field friend.ID: it is missing",
		`{"ID":1,"friend":7}`:                   "field friend: 7 is of no type in its union",
		`{"ID":1,"friend":{"ID":1,"tags":[1]}}`: "field friend.tags.0: 1 is not of type string",
		`{"ID":1,"scores":{"a":"high"}}`:        `field scores."a"`,
		`{"ID":1,"mood":"FLAT"}`:                "field mood",
		`[]`:                                    "not of type a.b.Person",
		`{"ID":1}}`:                             "not JSON",
		"{\"ID\":1,\"x\":\"\xff\"}":             "not UTF-8",
		strings.Repeat(`{"friend":`, 300) + "1" + strings.Repeat("}", 300): "nested more than",
	} {
		expect(t, infoOf(JSON, person), payload, want)
	}
	expect(t, infoOf(JSON, `{"type":"object"}`), `{"any":1}`, "")
	expect(t, infoOf(JSON, `{"type":"object"}`), `{`, "not JSON")
}

func TestAmbiguousUnionsTakeBoundedTime(t *testing.T) {
	const twins = `{"type":"record","name":"A","fields":[{"name":"n","type":["A",{"type":"record","name":"B","fields":[{"name":"n","type":["A","B"]}]}]}]}`
	expect(t, infoOf(JSON, twins), strings.Repeat(`{"n":`, 100)+"1"+strings.Repeat("}", 100), "too ambiguous")
}

func FuzzJSON(f *testing.F) {
	typed, untyped := must(f, infoOf(JSON, person)), must(f, infoOf(JSON, `{"type":"object"}`))
	f.Add([]byte(`{"ID":1,"friend":{"id":2,"tags":["a\"",""],"x":[1,{"y":null}]},"scores":{"a":1e3},"mood":0}`))
	f.Fuzz(func(t *testing.T, payload []byte) {
		valid := json.Valid(payload) && utf8.Valid(payload)
		if typed.Check(payload, nil) == nil && !valid || (untyped.Check(payload, nil) == nil) != valid {
			t.Fatalf("%q is valid: %v", payload, valid)
		}
	})
}
