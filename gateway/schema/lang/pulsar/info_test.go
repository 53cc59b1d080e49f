package pulsar

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/sourcecontextpb"
	"google.golang.org/protobuf/types/known/typepb"

	"sluice/gateway/schema/lang"
	"sluice/gateway/schema/lang/avro"
	"sluice/gateway/schema/lang/protobuf"
)

func recordOf(fields string) string { return `{"type":"record","name":"R","fields":[` + fields + `]}` }

const idField, ageField = `{"name":"id","type":"int"}`, `{"name":"age","type":"int"}`

func infoOf(t Type, data string) Info { return Info{Type: t, Data: []byte(data)} }

// load is a schema's way from a client into the store, and out again.
func load(info Info) (lang.Schema, error) {
	kind, text, err := Define(info)
	if err != nil {
		return nil, err
	}
	parser := Parse
	if kind == lang.Avro {
		parser = avro.Parse
	}
	s, err := parser(lang.Source{Kind: kind, Text: text})
	if err != nil {
		return nil, err
	}
	return parser(lang.Source{Kind: kind, Text: s.Canonical()})
}

func must(t testing.TB, info Info) lang.Schema {
	t.Helper()
	s, err := load(info)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// pairOf is as Java's client sends it.
func pairOf(encoding string, key, value Info) Info {
	properties := map[string]string{"kv.encoding.type": encoding}
	for side, half := range map[string]Info{"key": key, "value": value} {
		properties[side+".schema.name"], properties[side+".schema.type"], properties[side+".schema.properties"] = side, half.Type.String(), "{}"
		if half.Properties != nil {
			properties[side+".schema.properties"] = encode(half.Properties)
		}
	}
	return Info{Type: KeyValue, Data: join(key.Data, value.Data), Properties: properties}
}

func typeFiles() []protoreflect.FileDescriptor {
	return []protoreflect.FileDescriptor{
		anypb.File_google_protobuf_any_proto, sourcecontextpb.File_google_protobuf_source_context_proto, typepb.File_google_protobuf_type_proto,
	}
}

func nativeOf(message string, files []protoreflect.FileDescriptor) Info {
	var set descriptorpb.FileDescriptorSet
	for _, f := range files {
		set.File = append(set.File, protodesc.ToFileDescriptorProto(f))
	}
	raw, _ := proto.Marshal(&set)
	return infoOf(ProtobufNative, encode(nativeData{Files: raw, Message: "google.protobuf." + message, RootFile: "google/protobuf/type.proto"}))
}

func everyType() []Info {
	record := recordOf(idField)
	inner := pairOf(inline, infoOf(None, ""), nativeOf("Field", typeFiles()))
	infos := []Info{
		infoOf(Avro, record), infoOf(JSON, record), infoOf(Protobuf, record), infoOf(JSON, `{"type":"object","id":"urn:jsonschema:A"}`),
		nativeOf("Field", typeFiles()), inner, pairOf(separated, infoOf(Int32, ""), inner),
		{Type: String, Properties: map[string]string{"__charset": "iso-8859-1"}},
		pairOf(separated, infoOf(String, ""), Info{Type: JSON, Data: []byte(record), Properties: map[string]string{"__alwaysAllowNull": "true"}}),
	}
	for _, t := range []Type{String, Bool, Int8, Int16, Int32, Int64, Float, Double, Date, Time, Timestamp, Instant, LocalDate, LocalTime, LocalDateTime} {
		infos = append(infos, Info{Type: t})
	}
	return infos
}

func TestTypesHavePulsarsNumbersAndNames(t *testing.T) {
	for number, name := range map[Type]string{1: "STRING", 2: "JSON", 4: "AVRO", 5: "BOOLEAN", 11: "DOUBLE", 15: "KEY_VALUE", 19: "LOCAL_DATE_TIME", 20: "PROTOBUF_NATIVE"} {
		if found, _ := TypeNamed(name); found != number || TypeOf(number.Kind()) != number || Parses(number.Kind()) == (number == Avro) {
			t.Errorf("%s is %d, of kind %s", name, found, number.Kind())
		}
	}
	for _, name := range []string{"BYTES", "NONE"} {
		info, err := FromREST(name, "", nil)
		if kind, _, _ := Define(info); err != nil || kind != "" || Parses(lang.Kind("PULSAR_"+name)) {
			t.Errorf("%s is a schema: %q, %v", name, kind, err)
		}
	}
}

func TestClientsGetBackWhatTheySent(t *testing.T) {
	for _, sent := range everyType() {
		got, err := View(sent.Type.Kind(), must(t, sent), sent.Properties)
		if err != nil || got.Type != sent.Type || !bytes.Equal(got.Data, sent.Data) || !maps.Equal(got.Properties, sent.Properties) {
			t.Errorf("sent %s %q %v\n got %s %q %v, %v", sent.Type, sent.Data, sent.Properties, got.Type, got.Data, got.Properties, err)
		}
	}
}

func TestClientsThatDifferOnlyInHabitSendOneSchema(t *testing.T) {
	backwards := typeFiles()
	slices.Reverse(backwards)
	nullHalves := pairOf(inline, infoOf(String, ""), infoOf(Int8, ""))
	nullHalves.Data = bytes.Repeat([]byte{0xff}, 8)
	for _, same := range [][2]Info{
		{nativeOf("Field", typeFiles()), nativeOf("Field", backwards)},
		{infoOf(String, "null"), {Type: String, Properties: map[string]string{"__charset": "UTF-8"}}},
		{nullHalves, pairOf("", infoOf(String, ""), infoOf(Int8, ""))},
		{pairOf(inline, Info{}, infoOf(Avro, recordOf(idField))), pairOf(inline, Info{}, infoOf(Avro, recordOf("\n "+idField)))},
	} {
		if a, b := must(t, same[0]).Canonical(), must(t, same[1]).Canonical(); a != b {
			t.Errorf("%s\n%s", a, b)
		}
	}
}

func TestTheRESTFormOfAPair(t *testing.T) {
	sent := pairOf(inline, infoOf(String, ""), infoOf(Avro, recordOf(idField)))
	data, err := sent.RESTData()
	if want := `{"key":"","value":` + recordOf(idField) + `}`; err != nil || data != want {
		t.Fatal(data, err)
	}
	if back, err := FromREST("KEY_VALUE", data, sent.Properties); err != nil || !bytes.Equal(back.Data, sent.Data) {
		t.Fatalf("%q, %v", back.Data, err)
	}
	if _, err := FromREST("KEY_VALUE", `{"key":""}`, nil); err == nil {
		t.Fatal("half a pair was taken")
	}
}

func TestKafkasSchemasStandAloneForPulsar(t *testing.T) {
	order, err := protobuf.Parse(lang.Source{
		Text:    `syntax = "proto3"; package shop; import "item.proto"; message Order { Item item = 1; } message Other {}`,
		Imports: []lang.Import{{Name: "item.proto", Text: `syntax = "proto3"; import "google/type/money.proto"; message Item { google.type.Money price = 1; }`}},
	})
	if err != nil {
		t.Fatal(err)
	}
	info, err := View(lang.Protobuf, order, nil)
	if err != nil {
		t.Fatal(err)
	}
	native := must(t, info).(*Native)
	err = native.Check([]byte("\x0a\x04\x0a\x02\x08\x01"), nil)
	if native.Message().FullName() != "shop.Order" || err == nil || !strings.Contains(err.Error(), "item.price.currency_code") {
		t.Fatal(native.Message().FullName(), err)
	}

	list, err := avro.Parse(lang.Source{Text: `{"type":"array","items":"R"}`, Imports: []lang.Import{{Name: "r", Text: recordOf(idField)}}})
	if err != nil {
		t.Fatal(err)
	}
	if info, err = View(lang.Avro, list, nil); err != nil || len(must(t, info).Reads(list)) > 0 {
		t.Fatalf("%s, %v", info.Data, err)
	}
}

func TestBadSchemasAreRefusedWithTheCause(t *testing.T) {
	deep := Info{}
	for range maxPairDepth + 1 {
		deep = pairOf(inline, Info{}, deep)
	}
	for want, info := range map[string]Info{
		"type 21":               {Type: 21},
		"has no definition":     infoOf(Int32, "{}"),
		"not UTF-8":             infoOf(JSON, "\xff"),
		"name of a charset":     {Type: String, Properties: map[string]string{"__charset": "a b"}},
		"in Avro's language":    infoOf(Protobuf, `{"type":"object"}`),
		"type JSON is defined":  infoOf(JSON, `{"type":"record"}`),
		"is JSON that holds":    infoOf(ProtobufNative, "message A {}"),
		"has no file":           nativeOf("Field", typeFiles()[:2]),
		"has no message":        nativeOf("Any", typeFiles()),
		"length of the key":     infoOf(KeyValue, "ab"),
		`not "SIDEWAYS"`:        pairOf("SIDEWAYS", Info{}, Info{}),
		"the value's schema: ":  pairOf(inline, Info{}, infoOf(Avro, "{")),
		`"type 99", is unknown`: pairOf(inline, Info{Type: 99}, Info{}),
		"nested 3 deep":         deep,
	} {
		if _, err := load(info); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := Parse(lang.Source{Kind: KeyValue.Kind(), Text: `{"version":2}`}); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Error(err)
	}
}

func TestReadsFollowsPulsarsCheckers(t *testing.T) {
	one, two := recordOf(idField), recordOf(idField+","+ageField)
	old := func(id string) Info { return infoOf(JSON, `{"type":"object","id":"`+id+`"}`) }
	for i, c := range []struct {
		reader, writer Info
		want           string
	}{
		{infoOf(JSON, one), infoOf(JSON, two), ""},
		{infoOf(JSON, two), infoOf(JSON, one), "READER_FIELD_MISSING_DEFAULT_VALUE at age"},
		{infoOf(Protobuf, two), infoOf(Protobuf, one), "READER_FIELD_MISSING_DEFAULT_VALUE at age"},
		{old("a"), infoOf(JSON, one), ""},
		{infoOf(JSON, one), old("a"), ""},
		{old("a"), old("a"), ""},
		{old("a"), old("b"), "SCHEMA_ID_CHANGED"},
		{nativeOf("Field", typeFiles()), nativeOf("Field", typeFiles()), ""},
		{nativeOf("Field", typeFiles()), nativeOf("Enum", typeFiles()), "ROOT_MESSAGE_CHANGED"},
		{pairOf(inline, Info{}, infoOf(Avro, one)), pairOf(separated, Info{}, infoOf(Avro, two)), ""},
		{pairOf(inline, Info{}, infoOf(Avro, two)), pairOf(inline, Info{}, infoOf(Avro, one)), "READER_FIELD_MISSING_DEFAULT_VALUE at value.age"},
		{pairOf(inline, infoOf(Int64, ""), Info{}), pairOf(inline, infoOf(Int32, ""), Info{}), "SCHEMA_TYPE_CHANGED at key"},
	} {
		var got []string
		for _, conflict := range must(t, c.reader).Reads(must(t, c.writer)) {
			rule, _, _ := strings.Cut(conflict.String(), ":")
			got = append(got, rule)
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("case %d: got %q, want %q", i, got, c.want)
		}
	}
}

func FuzzInfo(f *testing.F) {
	for _, info := range everyType() {
		f.Add(int32(info.Type), info.Data, info.Properties["key.schema.type"], info.Properties["value.schema.type"], []byte(`{"id":1}`))
	}
	f.Fuzz(func(t *testing.T, number int32, data []byte, key, value string, payload []byte) {
		info := Info{Type: Type(number), Data: data, Properties: map[string]string{"key.schema.type": key, "value.schema.type": value}}
		s, err := load(info)
		if err != nil {
			return
		}
		_ = s.Check(payload, nil)
		if info, err = View(info.Type.Kind(), s, nil); err != nil {
			t.Fatal(err)
		}
		if again := must(t, info); again.Canonical() != s.Canonical() || again.Normalized() != s.Normalized() {
			t.Fatalf("%s\nbecame\n%s", s.Canonical(), again.Canonical())
		}
	})
}
