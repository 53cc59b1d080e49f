package pulsar

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"unicode/utf8"

	"sluice/gateway/schema/lang"
	"sluice/gateway/schema/lang/avro"
	"sluice/gateway/schema/lang/protobuf"
)

// Info is a schema as Pulsar's protocol carries it, but for its name, which means nothing.
type Info struct {
	Type       Type
	Data       []byte
	Properties map[string]string
}

const (
	charsetProperty  = "__charset"
	encodingProperty = "kv.encoding.type"
	// These follow "key" and "value".
	nameProperty, typeProperty, propertiesProperty = ".schema.name", ".schema.type", ".schema.properties"
)

// AnyJSON is shown for a JSON Schema. Clients read JSON without a definition, but
// insist on one in Avro's language: on any other, Go's ends its process.
const AnyJSON = `{"type":"record","name":"Json","fields":[]}`

// Define gives the kind and the text to store, which it does not parse. The kind is empty if info means no schema.
func Define(info Info) (kind lang.Kind, text string, err error) {
	text, err = define(info, 0)
	return info.Type.Kind(), text, err
}

func define(info Info, depth int) (string, error) {
	switch t := info.Type; {
	case t == None:
		return "", nil
	case t.Kind() == "":
		return "", fmt.Errorf("schemas of %s are not supported", t)
	case t == KeyValue:
		return definePair(info, depth)
	case !utf8.Valid(info.Data):
		return "", fmt.Errorf("the definition of a schema of type %s is not UTF-8", t)
	case t == Avro || t == JSON || t == Protobuf || t == ProtobufNative:
		return string(info.Data), nil
	case len(info.Data) > 0 && string(info.Data) != "null": // which Python's client sends
		return "", fmt.Errorf("a schema of type %s has no definition", t)
	case t == String:
		return info.Properties[charsetProperty], nil
	}
	return "", nil
}

func definePair(info Info, depth int) (string, error) {
	if err := checkPairDepth(depth); err != nil {
		return "", err
	}
	key, value, err := Split(info.Data)
	if err != nil {
		return "", fmt.Errorf("the definition of a key-value schema: %w", err)
	}
	stored := storedPair{Version: pairVersion, Encoding: cmp.Or(info.Properties[encodingProperty], inline)}
	if stored.Key, err = defineHalf("key", key, info.Properties, depth); err != nil {
		return "", fmt.Errorf("the key's schema: %w", err)
	}
	if stored.Value, err = defineHalf("value", value, info.Properties, depth); err != nil {
		return "", fmt.Errorf("the value's schema: %w", err)
	}
	return encode(stored), nil
}

func defineHalf(side string, data []byte, of map[string]string, depth int) (h storedHalf, err error) {
	h = storedHalf{Type: cmp.Or(of[side+typeProperty], None.String()), Name: of[side+nameProperty]}
	t, known := TypeNamed(h.Type)
	if !known {
		return h, fmt.Errorf("its type, %.64q, is unknown", h.Type)
	}
	var properties map[string]any // C++'s client does not quote them all
	if err := json.Unmarshal([]byte(cmp.Or(of[side+propertiesProperty], "{}")), &properties); err != nil {
		return h, fmt.Errorf("its properties are not a JSON object: %w", err)
	}
	h.Properties = make(map[string]string, len(properties))
	for name, value := range properties {
		text, quoted := value.(string)
		if !quoted {
			text = encode(value)
		}
		h.Properties[name] = text
	}
	h.Text, err = define(Info{Type: t, Data: data, Properties: h.Properties}, depth+1)
	if t == KeyValue { // its text now has these
		maps.DeleteFunc(h.Properties, func(name, _ string) bool {
			return name == encodingProperty || strings.HasPrefix(name, "key.schema.") || strings.HasPrefix(name, "value.schema.")
		})
	}
	return h, err
}

// View is a schema of any kind as Pulsar's clients expect it, given the properties of its version.
// An Avro schema has its references inlined, a Protobuf one is a ProtobufNative of its first
// message, and a JSON Schema is a JSON with AnyJSON.
func View(kind lang.Kind, schema lang.Schema, properties map[string]string) (Info, error) {
	info := Info{Type: TypeOf(kind), Properties: map[string]string{}}
	maps.Copy(info.Properties, properties)
	switch s := schema.(type) {
	case *Primitive:
		if s.charset != "" {
			info.Properties[charsetProperty] = cmp.Or(properties[charsetProperty], s.charset)
		}
	case *Pair:
		key, keyErr := s.key.view("key", s.stored.Key, info.Properties)
		value, valueErr := s.value.view("value", s.stored.Value, info.Properties)
		info.Data, info.Properties[encodingProperty] = join(key, value), s.stored.Encoding
		return info, errors.Join(keyErr, valueErr)
	case *avro.Schema:
		info.Data = []byte(s.Inlined())
	case *protobuf.Schema:
		message, err := s.Message(nil)
		if err != nil {
			return info, err
		}
		text, err := nativeText(message)
		info.Data = []byte(text)
		return info, err
	default:
		if info.Data = []byte(schema.Canonical()); kind == lang.JSONSchema {
			info.Data = []byte(AnyJSON)
		}
	}
	return info, nil
}

// view returns a half's data, and adds the rest of it to the pair's properties.
func (h Half) view(side string, stored storedHalf, into map[string]string) ([]byte, error) {
	info, err := View(h.Type.Kind(), h.Schema, stored.Properties)
	into[side+nameProperty], into[side+typeProperty], into[side+propertiesProperty] = stored.Name, stored.Type, encode(info.Properties)
	return info.Data, err
}

// restPair is a key-value schema's data in the REST API. A primitive's half is "".
type restPair struct {
	Key   json.RawMessage `json:"key"`
	Value json.RawMessage `json:"value"`
}

// FromREST reads the type, the schema and the properties that the REST API is sent.
func FromREST(typeName, data string, properties map[string]string) (Info, error) {
	t, known := TypeNamed(typeName)
	if !known {
		return Info{}, fmt.Errorf("%.64q is not a type of schema", typeName)
	}
	info := Info{Type: t, Data: []byte(data), Properties: properties}
	if t != KeyValue {
		return info, nil
	}
	var pair restPair
	if json.Unmarshal(info.Data, &pair) != nil || pair.Key == nil || pair.Value == nil {
		return Info{}, errors.New(`a key-value schema is a JSON object with a "key" and a "value"`)
	}
	info.Data = join(fromRESTHalf(pair.Key), fromRESTHalf(pair.Value))
	return info, nil
}

func fromRESTHalf(half json.RawMessage) []byte {
	if string(half) == `""` {
		return nil
	}
	return half
}

// RESTData is the data as the REST API gives it. It fails for a key-value schema within another, as Pulsar does.
func (i Info) RESTData() (string, error) {
	if i.Type != KeyValue {
		return string(i.Data), nil
	}
	key, value, err := Split(i.Data)
	if err != nil {
		return "", err
	}
	pair := restPair{Key: []byte(cmp.Or(string(key), `""`)), Value: []byte(cmp.Or(string(value), `""`))}
	if !json.Valid(pair.Key) || !json.Valid(pair.Value) {
		return "", errors.New("the REST API has no form for a key-value schema within another")
	}
	return encode(pair), nil
}
