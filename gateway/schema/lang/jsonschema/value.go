package jsonschema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	library "github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	maxDepth = 128
	// Numbers are compared exactly, so 1e999999 would be a million digits.
	maxNumberBytes    = 128
	maxExponentDigits = 3
)

// decode reads a schema or a payload.
func decode(text []byte, maxValues int) (any, error) {
	if !utf8.Valid(text) {
		return nil, errors.New("it is not UTF-8")
	}
	if err := screen(text, maxValues); err != nil {
		return nil, err
	}
	v, err := library.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("it is not JSON: %w", err)
	}
	return v, nil
}

// screen applies the limits before anything is allocated. It leaves the syntax to the decoder.
func screen(text []byte, maxValues int) error {
	depth, values := 0, 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case c == '[' || c == '{':
			if depth, values = depth+1, values+1; depth > maxDepth {
				return fmt.Errorf("it is nested more than %d deep", maxDepth)
			}
		case c == ']' || c == '}':
			depth--
		case c == ',':
			values++
		case '0' <= c && c <= '9':
			number := text[i : len(text)-len(bytes.TrimLeft(text[i:], "0123456789.eE+-"))]
			e := bytes.IndexAny(number, "eE")
			if len(number) > maxNumberBytes || e >= 0 && len(bytes.TrimLeft(number[e+1:], "+-0")) > maxExponentDigits {
				return fmt.Errorf("the number at byte %d has more than %d digits, or %d in its exponent", i, maxNumberBytes, maxExponentDigits)
			}
			i += len(number) - 1
		}
	}
	if values > maxValues {
		return fmt.Errorf("it has more than %d values", maxValues)
	}
	return nil
}

// typeSet is a set of JSON's types, in which numbers are two.
type typeSet uint8

const (
	nulls typeSet = 1 << iota
	booleans
	integers
	fractions
	strs
	arrays
	objects

	numbers  = integers | fractions
	anything = objects<<1 - 1
)

func typeNames() []string {
	return []string{"null", "boolean", "integer", "number", "string", "array", "object"}
}

func typesNamed(names []string) (set typeSet) {
	for _, name := range names {
		set |= 1 << slices.Index(typeNames(), name)
	}
	if set&fractions != 0 {
		set |= integers
	}
	return set
}

func (s typeSet) String() string {
	if s&fractions != 0 {
		s &^= integers
	}
	var names []string
	for i, name := range typeNames() {
		if s&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, " or ")
}

// typeOf does not tell the two kinds of number apart, which takes arithmetic.
func typeOf(v any) typeSet {
	switch v.(type) {
	case bool:
		return booleans
	case json.Number:
		return numbers
	case string:
		return strs
	case []any:
		return arrays
	case map[string]any:
		return objects
	default:
		return nulls
	}
}

func exactTypeOf(v any) typeSet {
	n, isNumber := v.(json.Number)
	switch {
	case !isNumber:
		return typeOf(v)
	case rational(n).IsInt():
		return integers
	default:
		return fractions
	}
}

func rational(n json.Number) *big.Rat {
	r, _ := new(big.Rat).SetString(n.String()) // it has been screened
	return r
}

// appendKey spells equal values in one way, and different ones in different ways.
func appendKey(key []byte, v any) []byte {
	switch v := v.(type) {
	case bool:
		return strconv.AppendBool(key, v)
	case json.Number:
		return appendNumber(key, v.String())
	case string:
		return strconv.AppendQuote(key, v)
	case []any:
		key = append(key, '[')
		for _, item := range v {
			key = append(appendKey(key, item), ',')
		}
		return append(key, ']')
	case map[string]any:
		key = append(key, '{')
		for _, name := range slices.Sorted(maps.Keys(v)) {
			key = append(appendKey(strconv.AppendQuote(key, name), v[name]), ',')
		}
		return append(key, '}')
	default:
		return append(key, "null"...)
	}
}

// appendNumber writes the significant digits and a power of ten.
func appendNumber(key []byte, literal string) []byte {
	mantissa, exponent, _ := strings.Cut(strings.ToLower(strings.TrimPrefix(literal, "-")), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	power, _ := strconv.Atoi(exponent) // 0 if there is none
	digits := strings.TrimLeft(whole+fraction, "0")
	significant := strings.TrimRight(digits, "0")
	if significant == "" {
		return append(key, '0')
	}
	if literal[0] == '-' {
		key = append(key, '-')
	}
	key = append(append(key, significant...), 'e')
	return strconv.AppendInt(key, int64(power-len(fraction)+len(digits)-len(significant)), 10)
}
