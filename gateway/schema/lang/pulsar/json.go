package pulsar

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"

	"sluice/gateway/schema/lang"
)

const (
	maxJSONDepth = 200
	// A union tries its branches in turn, so unions within unions could take exponential time.
	stepsPerByte, spareSteps = 32, 4096
)

func checkJSON(s *shape, payload []byte) error {
	if !utf8.Valid(payload) {
		return errors.New("it is not JSON: it is not UTF-8")
	}
	if !json.Valid(payload) {
		return fmt.Errorf("it is not JSON: %w", json.Unmarshal(payload, new(json.RawMessage)))
	}
	w := walker{in: payload, steps: stepsPerByte*len(payload) + spareSteps}
	switch m := w.value(s, 0); {
	case m == nil:
		return nil
	case w.steps < 0:
		return errors.New("its unions are too ambiguous to be checked")
	default:
		return m
	}
}

// mismatch is where a value differs from its shape, and how.
type mismatch struct {
	path []string // from the inside out
	why  string
}

func (m *mismatch) Error() string {
	path := slices.Clone(m.path)
	slices.Reverse(path)
	return lang.Mismatch(path, m.why).Error()
}

func (m *mismatch) in(step string) *mismatch {
	m.path = append(m.path, step)
	return m
}

// walker reads JSON that is known to be valid.
type walker struct {
	in    []byte
	at    int
	steps int
}

// peek passes over spaces and separators, and returns the first byte of the next token.
func (w *walker) peek() byte {
	for w.in[w.at] <= ' ' || w.in[w.at] == ',' || w.in[w.at] == ':' {
		w.at++
	}
	return w.in[w.at]
}

// take returns the next value whole.
func (w *walker) take() []byte {
	w.peek()
	start := w.at
	for depth := 0; w.at == start || depth > 0; {
		c := w.peek()
		w.at++
		switch c {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case '"':
			for ; w.in[w.at] != '"'; w.at++ {
				if w.in[w.at] == '\\' {
					w.at++
				}
			}
			w.at++
		default:
			for w.at < len(w.in) && w.in[w.at] > ' ' && w.in[w.at] != ',' && w.in[w.at] != '}' && w.in[w.at] != ']' {
				w.at++
			}
		}
	}
	w.steps -= w.at - start
	return w.in[start:w.at]
}

// more is false at the end of an object or an array, which it passes.
func (w *walker) more() bool {
	from := w.at
	c := w.peek()
	w.steps -= w.at - from
	if c == '}' || c == ']' {
		w.at++
		return false
	}
	return true
}

func (w *walker) value(s *shape, depth int) *mismatch {
	from := w.at
	c := w.peek()
	switch w.steps -= 1 + w.at - from; {
	case w.steps < 0 || depth > maxJSONDepth:
		return &mismatch{why: fmt.Sprintf("values are nested more than %d deep", maxJSONDepth)}
	case s.form == union:
		return w.union(s, c, depth)
	case c == '{' && s.form == record:
		return w.record(s, depth)
	case c == '{' && s.form == dictionary:
		for w.at++; w.more(); {
			key := w.take()
			if m := w.value(s.element, depth+1); m != nil {
				return m.in(fmt.Sprintf("%.64s", key))
			}
		}
		return nil
	case c == '[' && s.form == list:
		w.at++
		for i := 0; w.more(); i++ {
			if m := w.value(s.element, depth+1); m != nil {
				return m.in(strconv.Itoa(i))
			}
		}
		return nil
	}
	if token := w.take(); !s.starts(c) || !s.holds(token) {
		return &mismatch{why: fmt.Sprintf("%.40s is not of type %s", token, s.name)}
	}
	return nil
}

// union reports the mismatch of the first branch that the value looks like.
func (w *walker) union(s *shape, c byte, depth int) (first *mismatch) {
	start := w.at
	for _, branch := range s.branches {
		if w.steps--; !branch.starts(c) {
			continue
		}
		w.at = start
		m := w.value(branch, depth)
		if m == nil || w.steps < 0 {
			return m
		}
		if first == nil {
			first = m
		}
	}
	if first == nil {
		first = &mismatch{why: fmt.Sprintf("%.40s is of no type in its union", w.take())}
	}
	return first
}

// record ignores members that the definition lacks, as every reader does.
func (w *walker) record(s *shape, depth int) *mismatch {
	var few [4]uint64
	seen, missing := few[:], s.required
	if words := len(s.members)/64 + 1; words > len(few) {
		seen = make([]uint64, words)
		w.steps -= words / 8
	}
	for w.at++; w.more(); {
		key := unquote(w.take())
		i, known := s.byName[string(key)]
		if !known {
			i, known = s.byName[string(bytes.ToLower(key))]
		}
		if !known {
			w.take()
			continue
		}
		if m := w.value(s.members[i].shape, depth+1); m != nil {
			return m.in(s.members[i].name)
		}
		if s.members[i].required && seen[i/64]&(1<<(i%64)) == 0 {
			missing--
		}
		seen[i/64] |= 1 << (i % 64)
	}
	for i := 0; missing > 0; i++ {
		if w.steps--; s.members[i].required && seen[i/64]&(1<<(i%64)) == 0 {
			return &mismatch{path: []string{s.members[i].name}, why: "it is missing, cannot be null, and has no default"}
		}
	}
	return nil
}

func unquote(token []byte) []byte {
	if bytes.IndexByte(token, '\\') < 0 {
		return token[1 : len(token)-1]
	}
	var s string
	_ = json.Unmarshal(token, &s) // it is valid
	return []byte(s)
}

// starts says whether a value of this shape can begin with a byte.
// Go writes an empty slice or map as null, and an array of bytes as numbers.
func (s *shape) starts(c byte) bool {
	digit := c == '-' || c >= '0' && c <= '9'
	switch s.form {
	case null:
		return c == 'n'
	case boolean:
		return c == 't' || c == 'f'
	case integer, long:
		return digit
	case number, symbol:
		return digit || c == '"'
	case text:
		return c == '"'
	case blob:
		return c == '"' || c == '[' || c == 'n'
	case list:
		return c == '[' || c == 'n'
	case dictionary:
		return c == '{' || c == 'n'
	case record:
		return c == '{'
	default:
		return true
	}
}

// holds says whether a token that starts well is within the shape's range.
func (s *shape) holds(token []byte) bool {
	switch quoted := token[0] == '"'; {
	case s.form == number && quoted:
		return string(token) == `"NaN"` || string(token) == `"Infinity"` || string(token) == `"-Infinity"`
	case s.form == symbol && quoted:
		_, known := s.byName[string(unquote(token))]
		return known
	case s.form == symbol:
		return within(token, 0, int64(len(s.byName))-1)
	case s.form == integer:
		return within(token, math.MinInt32, math.MaxInt32)
	case s.form == long:
		return within(token, math.MinInt64, math.MaxInt64)
	}
	return true
}

func within(token []byte, least, most int64) bool {
	n, err := strconv.ParseInt(string(token), 10, 64)
	return err == nil && n >= least && n <= most
}
