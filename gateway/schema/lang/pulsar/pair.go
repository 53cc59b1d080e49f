package pulsar

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"sluice/gateway/schema/lang"
)

// Pair is a schema of type KeyValue.
type Pair struct {
	key, value Half
	separated  bool
	stored     storedPair
}

// Half is the key's or the value's part of a Pair.
type Half struct {
	Type Type
	// Schema is an *avro.Schema or one of this package's. For None it is a *Primitive that takes any bytes.
	Schema lang.Schema
}

const (
	pairVersion       = 1
	inline, separated = "INLINE", "SEPARATED"
	// maxPairDepth is low because each level escapes the text of those inside it again.
	maxPairDepth = 3
)

type storedPair struct {
	Version  int        `json:"version"`
	Encoding string     `json:"encoding"`
	Key      storedHalf `json:"key"`
	Value    storedHalf `json:"value"`
}

type storedHalf struct {
	Type       string            `json:"type"`
	Name       string            `json:"name,omitempty"`
	Text       string            `json:"schema,omitempty"`
	Properties map[string]string `json:"properties,omitempty"`
}

func checkPairDepth(depth int) error {
	if depth >= maxPairDepth {
		return fmt.Errorf("schemas of type %s may be nested %d deep", KeyValue, maxPairDepth)
	}
	return nil
}

func parsePair(text string, depth int) (_ lang.Schema, err error) {
	if err := checkPairDepth(depth); err != nil {
		return nil, err
	}
	p := &Pair{}
	switch err := json.Unmarshal([]byte(text), &p.stored); {
	case p.stored.Version > pairVersion:
		return nil, fmt.Errorf("it is a key-value schema of version %d, and this build reads up to %d", p.stored.Version, pairVersion)
	case err != nil:
		return nil, fmt.Errorf("it is not a key-value schema: %w", err)
	case p.stored.Encoding != inline && p.stored.Encoding != separated:
		return nil, fmt.Errorf("the encoding of a key-value schema is %s or %s, not %.64q", inline, separated, p.stored.Encoding)
	}
	p.stored.Version, p.separated = pairVersion, p.stored.Encoding == separated
	if p.key, err = p.stored.Key.parse(depth); err != nil {
		return nil, fmt.Errorf("the key's schema: %w", err)
	}
	if p.value, err = p.stored.Value.parse(depth); err != nil {
		return nil, fmt.Errorf("the value's schema: %w", err)
	}
	return p, nil
}

// parse also puts the half in its canonical form.
func (h *storedHalf) parse(depth int) (Half, error) {
	t, known := TypeNamed(h.Type)
	if !known {
		return Half{}, fmt.Errorf("its type, %.64q, is unknown", h.Type)
	}
	parsed, err := parse(t, h.Text, depth+1)
	if err != nil {
		return Half{}, err
	}
	h.Type, h.Text = t.String(), parsed.Canonical()
	return Half{t, parsed}, nil
}

// Key is the key's half.
func (p *Pair) Key() Half { return p.key }

// Value is the value's half.
func (p *Pair) Value() Half { return p.value }

// Separated says that a payload is the value alone, and the message's key is the key.
// Otherwise a payload has both, which Split parts.
func (p *Pair) Separated() bool { return p.separated }

// Canonical implements lang.Schema.
func (p *Pair) Canonical() string { return encode(p.stored) }

// Normalized implements lang.Schema.
func (p *Pair) Normalized() string {
	stored := p.stored
	stored.Key.Text, stored.Value.Text = p.key.Schema.Normalized(), p.value.Schema.Normalized()
	return encode(stored)
}

// Reads implements lang.Schema. As in Pulsar, the encoding may change.
func (p *Pair) Reads(writer lang.Schema) []lang.Conflict {
	w, ok := writer.(*Pair)
	if !ok {
		return typeChanged("", KeyValue, anotherType)
	}
	conflicts := append(p.key.reads("key", w.key), p.value.reads("value", w.value)...)
	return conflicts[:min(len(conflicts), lang.MaxConflicts)]
}

func (h Half) reads(side string, writer Half) []lang.Conflict {
	if h.Type != writer.Type {
		return typeChanged(side, h.Type, writer.Type)
	}
	conflicts := h.Schema.Reads(writer.Schema)
	for i, c := range conflicts {
		conflicts[i].Field = strings.TrimSuffix(side+"."+c.Field, ".")
	}
	return conflicts
}

// Check implements lang.Schema. If the pair is Separated, the key is not in the payload and is not checked.
func (p *Pair) Check(payload []byte, _ []int) error {
	if p.separated {
		return p.value.check("value", payload)
	}
	key, value, err := Split(payload)
	if err == nil && key != nil {
		err = p.key.check("key", key)
	}
	if err == nil && value != nil {
		err = p.value.check("value", value)
	}
	return err
}

func (h Half) check(side string, payload []byte) error {
	if err := h.Schema.Check(payload, nil); err != nil {
		return fmt.Errorf("the %s: %w", side, err)
	}
	return nil
}

// Split parts an inline payload, in which each half follows its length. One that is null is nil.
func Split(payload []byte) (key, value []byte, err error) {
	if key, payload, err = cutHalf("key", payload); err != nil {
		return nil, nil, err
	}
	if value, payload, err = cutHalf("value", payload); err != nil {
		return nil, nil, err
	}
	if len(payload) > 0 {
		return nil, nil, fmt.Errorf("%d bytes follow the value", len(payload))
	}
	return key, value, nil
}

func cutHalf(side string, b []byte) (half, rest []byte, err error) {
	if len(b) < 4 {
		return nil, nil, fmt.Errorf("it ends before the length of the %s", side)
	}
	switch n, b := binary.BigEndian.Uint32(b), b[4:]; {
	case n == math.MaxUint32:
		return nil, b, nil
	case uint64(n) > uint64(len(b)):
		return nil, nil, fmt.Errorf("the %s should have %d bytes, and %d remain", side, n, len(b))
	default:
		return b[:n:n], b[n:], nil
	}
}

func join(key, value []byte) []byte {
	b := make([]byte, 0, 8+len(key)+len(value))
	b = append(binary.BigEndian.AppendUint32(b, uint32(len(key))), key...)
	return append(binary.BigEndian.AppendUint32(b, uint32(len(value))), value...)
}
