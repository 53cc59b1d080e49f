package pulsar

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"sluice/gateway/schema/lang"
)

// Primitive is a schema that is all in its type. Numbers are big-endian, and the times are:
//
//	Date, Time, Timestamp   milliseconds since 1970, int64
//	Instant                 seconds since 1970, int64; nanoseconds, int32
//	LocalDate               days since 1970, int64
//	LocalTime               nanoseconds since midnight, int64
//	LocalDateTime           a LocalDate, then a LocalTime
type Primitive struct {
	typ     Type
	charset string
}

const maxCharsetBytes = 64

func parsePrimitive(t Type, text string) (lang.Schema, error) {
	switch {
	case t != String && text != "":
		return nil, fmt.Errorf("a schema of type %s has no definition", t)
	case len(text) > maxCharsetBytes || strings.ContainsFunc(text, notInCharsetName):
		return nil, fmt.Errorf("%.64q is not the name of a charset", text)
	}
	if text = strings.ToUpper(text); text == "UTF-8" || text == "UTF8" {
		text = ""
	}
	return &Primitive{typ: t, charset: text}, nil
}

func notInCharsetName(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("-+.:_", r)
}

// Type says which primitive it is.
func (p *Primitive) Type() Type { return p.typ }

// Charset is empty unless the type is String and its text is not in UTF-8.
func (p *Primitive) Charset() string { return p.charset }

// Canonical implements lang.Schema.
func (p *Primitive) Canonical() string { return p.charset }

// Normalized implements lang.Schema.
func (p *Primitive) Normalized() string { return p.charset }

// Reads implements lang.Schema.
func (p *Primitive) Reads(writer lang.Schema) []lang.Conflict {
	switch w, ok := writer.(*Primitive); {
	case !ok:
		return typeChanged("", p.typ, anotherType)
	case w.typ != p.typ:
		return typeChanged("", p.typ, w.typ)
	}
	return nil
}

// Check implements lang.Schema.
func (p *Primitive) Check(payload []byte, _ []int) error {
	if width := p.width(); width > 0 && len(payload) != width {
		return fmt.Errorf("a value of type %s has %d bytes, and this has %d", p.typ, width, len(payload))
	}
	switch {
	case p.typ == String && p.charset == "" && !utf8.Valid(payload):
		return errors.New("a value of type STRING is UTF-8, and this is not")
	case p.typ == Instant && binary.BigEndian.Uint32(payload[8:]) >= uint32(time.Second):
		return errors.New("the nanoseconds of a value of type INSTANT are not within a second")
	case (p.typ == LocalTime || p.typ == LocalDateTime) && binary.BigEndian.Uint64(payload[len(payload)-8:]) >= uint64(24*time.Hour):
		return fmt.Errorf("the time of a value of type %s is not within a day", p.typ)
	}
	return nil
}

// width is 0 if values may have any.
func (p *Primitive) width() int {
	switch p.typ {
	case Bool, Int8:
		return 1
	case Int16:
		return 2
	case Int32, Float:
		return 4
	case Int64, Double, Date, Time, Timestamp, LocalDate, LocalTime:
		return 8
	case Instant:
		return 12
	case LocalDateTime:
		return 16
	default:
		return 0
	}
}
