package avro

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
)

// maxJSONDepth leaves room for maxNesting records, of three levels each, and a default in the last.
const maxJSONDepth = 4 * maxNesting

// value is JSON that keeps the order of an object's members.
type value struct {
	shape   shape
	text    string // a string's contents, or a literal
	items   []*value
	members []member
}

type shape uint8

const (
	jsonLiteral shape = iota // a number, true, false or null
	jsonString
	jsonArray
	jsonObject
)

type member struct {
	key   string
	value *value
}

// get is nil if there is no such member.
func (v *value) get(key string) *value {
	for _, m := range v.members {
		if m.key == key {
			return m.value
		}
	}
	return nil
}

func (v *value) is(s shape) bool { return v != nil && v.shape == s }

func (v *value) asString() (string, bool) {
	if !v.is(jsonString) {
		return "", false
	}
	return v.text, true
}

func (v *value) asInt() (int, bool) {
	if !v.is(jsonLiteral) {
		return 0, false
	}
	n, err := strconv.ParseInt(v.text, 10, 32)
	return int(n), err == nil
}

func (v *value) asStrings() (words []string, ok bool) {
	if !v.is(jsonArray) {
		return nil, false
	}
	for _, item := range v.items {
		if !item.is(jsonString) {
			return nil, false
		}
		words = append(words, item.text)
	}
	return words, true
}

func readJSON(text string) (*value, error) {
	d := json.NewDecoder(strings.NewReader(withoutComments(text)))
	d.UseNumber()
	v, err := readValue(d, 0)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, fmt.Errorf("its JSON, near byte %d: %w", d.InputOffset(), err)
	}
	end := d.InputOffset()
	if _, err := d.Token(); !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("its JSON ends at byte %d, and more follows", end)
	}
	return v, nil
}

func readValue(d *json.Decoder, depth int) (*value, error) {
	token, err := d.Token()
	if err != nil {
		return nil, err
	}
	switch token := token.(type) {
	case string:
		return &value{shape: jsonString, text: token}, nil
	case json.Number:
		return &value{text: numeral(token.String())}, nil
	case bool:
		return &value{text: strconv.FormatBool(token)}, nil
	case json.Delim:
		if depth == maxJSONDepth {
			return nil, fmt.Errorf("it is nested more than %d deep", maxJSONDepth)
		}
		if token == '[' {
			return readArray(d, depth+1)
		}
		return readObject(d, depth+1)
	default:
		return &value{text: "null"}, nil
	}
}

func readArray(d *json.Decoder, depth int) (*value, error) {
	v := &value{shape: jsonArray}
	for d.More() {
		item, err := readValue(d, depth)
		if err != nil {
			return nil, err
		}
		v.items = append(v.items, item)
	}
	_, err := d.Token()
	return v, err
}

// readObject gives a key that is repeated its first place and its last value.
func readObject(d *json.Decoder, depth int) (*value, error) {
	v, places := &value{shape: jsonObject}, map[string]int{}
	for d.More() {
		token, err := d.Token()
		if err != nil {
			return nil, err
		}
		key, _ := token.(string) // the decoder allows nothing else here
		item, err := readValue(d, depth)
		if err != nil {
			return nil, err
		}
		if place, repeated := places[key]; repeated {
			v.members[place].value = item
			continue
		}
		places[key] = len(v.members)
		v.members = append(v.members, member{key, item})
	}
	_, err := d.Token()
	return v, err
}

// withoutComments blanks // and /* */, which Java allows and .avsc files often open with.
func withoutComments(text string) string {
	out := []byte(text)
	for i, quoted := 0, false; i < len(text); i++ {
		length := 0
		switch rest := text[i:]; {
		case rest[0] == '"':
			quoted = !quoted
		case quoted:
			if rest[0] == '\\' {
				i++
			}
		case strings.HasPrefix(rest, "//"):
			if length = strings.IndexAny(rest, "\r\n"); length < 0 {
				length = len(rest)
			}
		case strings.HasPrefix(rest, "/*"):
			end := strings.Index(rest[2:], "*/")
			if end < 0 {
				return string(out) // for the decoder to refuse
			}
			length = end + 4
		}
		if length > 0 {
			copy(out[i:], strings.Repeat(" ", length))
			i += length - 1
		}
	}
	return string(out)
}

// numeral spells a number as Java does, so that 1e3 and 1000.00 are one.
func numeral(literal string) string {
	if literal == "-0" {
		return "0"
	}
	if !strings.ContainsAny(literal, ".eE") {
		return literal
	}
	f, err := strconv.ParseFloat(literal, 64)
	if err != nil {
		return literal
	}
	return double(f)
}

func double(f float64) string {
	digits, exponent := strconv.FormatFloat(f, 'f', -1, 64), ""
	if size := math.Abs(f); size != 0 && (size < 1e-3 || size >= 1e7) {
		digits, exponent, _ = strings.Cut(strconv.FormatFloat(f, 'e', -1, 64), "e")
		power, _ := strconv.Atoi(exponent)
		exponent = "E" + strconv.Itoa(power)
	}
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	return digits + exponent
}

func (v *value) appendTo(out []byte, sorted bool) []byte {
	switch v.shape {
	case jsonString:
		return appendQuoted(out, v.text)
	case jsonArray:
		out = append(out, '[')
		for i, item := range v.items {
			if i > 0 {
				out = append(out, ',')
			}
			out = item.appendTo(out, sorted)
		}
		return append(out, ']')
	case jsonObject:
		return append(appendMembers(append(out, '{'), v.members, sorted), '}')
	default:
		return append(out, v.text...)
	}
}

// appendMembers continues the object that out ends in.
func appendMembers(out []byte, members []member, sorted bool) []byte {
	if sorted {
		members = slices.SortedFunc(slices.Values(members), func(a, b member) int { return cmp.Compare(a.key, b.key) })
	}
	for _, m := range members {
		out = m.value.appendTo(appendKey(out, m.key), sorted)
	}
	return out
}

func appendKey(out []byte, key string) []byte {
	if out[len(out)-1] != '{' {
		out = append(out, ',')
	}
	return append(appendQuoted(out, key), ':')
}

// appendQuoted escapes only what JSON requires, unlike encoding/json.
func appendQuoted(out []byte, s string) []byte {
	out = append(out, '"')
	for i := range len(s) {
		c := s[i]
		if short := strings.IndexByte("\"\\\b\f\n\r\t", c); short >= 0 {
			out = append(out, '\\', `"\bfnrt`[short])
		} else if c < ' ' {
			out = fmt.Appendf(out, `\u%04X`, c)
		} else {
			out = append(out, c)
		}
	}
	return append(out, '"')
}
