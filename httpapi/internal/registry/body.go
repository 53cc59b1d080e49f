package registry

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"sluice/gateway/schema"
	"sluice/gateway/schema/lang"
)

// maxEmptyBytes bounds the value of a field that must be empty, which is decoded to find out.
const maxEmptyBytes = 1 << 10

// fields says where each field of an object is decoded to. One with a nil is passed over.
type fields map[string]any

// decode refuses any other field, unless it is empty.
func (f fields) decode(body []byte) error {
	var object map[string]json.RawMessage
	if err := json.Unmarshal(body, &object); err != nil {
		return refuse(codeBadRequest, "the body is not a JSON object: %v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(object)) {
		var value any
		switch into, known := f[name]; {
		case into != nil:
			if err := json.Unmarshal(object[name], into); err != nil {
				return refuse(codeBadRequest, "the field %s: %.200v", name, err)
			}
		case known:
		case len(object[name]) > maxEmptyBytes || json.Unmarshal(object[name], &value) != nil || !empty(value):
			return refuse(codeNotPermitted, "Sluice does not act on the field %.64s; leave it out, or empty", name)
		}
	}
	return nil
}

func empty(value any) bool {
	switch value := value.(type) {
	case []any:
		return len(value) == 0
	case map[string]any:
		return !slices.ContainsFunc(slices.Collect(maps.Values(value)), func(v any) bool { return !empty(v) })
	default:
		return value == nil || value == "" || value == false
	}
}

func kinds() []lang.Kind { return []lang.Kind{lang.Avro, lang.JSONSchema, lang.Protobuf} }

// isBare reports whether a body was refused for being a schema itself, or for having one that is not quoted.
func isBare(body []byte, refusal error) bool {
	var object struct{ Schema, Type json.RawMessage }
	return refusal != nil && json.Unmarshal(body, &object) == nil &&
		(object.Schema == nil && object.Type != nil || bytes.HasPrefix(object.Schema, []byte("{")))
}

// decodeSchema reads the body of a registration, a look-up or a check.
func decodeSchema(body []byte) (s schema.Registration, err error) {
	err = fields{
		"schema": &s.Text, "schemaType": &s.Kind, "references": &s.References, "id": &s.ID, "version": &s.Version,
		"subject": nil, "guid": nil, "ts": nil, // these come along with a version that was read from a registry
	}.decode(body)
	s.Kind, s.ID, s.Version = cmp.Or(s.Kind, lang.Avro), max(s.ID, 0), max(s.Version, 0) // clients send -1 for none
	switch {
	case isBare(body, err):
		return s, refuse(codeInvalidSchema, `%v: the body must be {"schema": "..."}, with the schema's text in that string`, schema.ErrInvalid)
	case err != nil:
		return s, err
	case s.Text == "":
		return s, refuse(codeInvalidSchema, "%v: the field schema is empty", schema.ErrInvalid)
	case len(s.Text) > schema.MaxTextBytes:
		return s, refuse(codeLargeSchema, "the schema has %d bytes, of at most %d", len(s.Text), schema.MaxTextBytes)
	case !slices.Contains(kinds(), s.Kind):
		return s, refuse(codeInvalidSchema, "%v: its schemaType is %.64q, and must be one of %v", schema.ErrInvalid, s.Kind, kinds())
	}
	for i, ref := range s.References {
		if s.References[i].Subject, err = subjectNamed(ref.Subject); err != nil {
			return s, refuse(codeInvalidSchema, "%v: reference %.512s: %v", schema.ErrInvalid, ref.Name, err)
		}
	}
	return s, nil
}
