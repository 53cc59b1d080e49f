package jsonschema

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	library "github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"sluice/gateway/schema/lang"
)

// A payload may have so many subschemas applied to its values, or other work that takes as long.
const (
	visitsPerPayload = 2048
	visitsPerByte    = 32
	maxVisits        = 1 << 20
	maxPayloadValues = 1 << 19
)

// Check implements lang.Schema.
func (s *Schema) Check(payload []byte, _ []int) error {
	v, err := decode(payload, maxPayloadValues)
	if err != nil {
		return err
	}
	m := meter{left: visitCost * min(maxVisits, visitsPerPayload+visitsPerByte*len(payload))}
	if !m.visit(s.root, v, 0) {
		if m.stuck == nil {
			return errors.New("it would take too long to check against this schema")
		}
		slices.Reverse(m.path)
		return lang.Mismatch(m.path, fmt.Sprintf("the pattern %.128q cannot be checked, as it is not in the syntax of RE2", m.stuck.text))
	}
	return explain(s.compiled.Validate(v))
}

// explain picks one cause from the library's tree of them.
func explain(err error) error {
	invalid, ok := errors.AsType[*library.ValidationError](err)
	if !ok {
		return err
	}
	cause := likeliest(invalid)
	reason := cause.ErrorKind.LocalizedString(message.NewPrinter(language.English))
	if runes := []rune(reason); len(runes) > 256 { // it may quote a value, and then say what is wrong with it
		reason = string(runes[:128]) + "..." + string(runes[len(runes)-128:])
	}
	return lang.Mismatch(cause.InstanceLocation, reason)
}

// likeliest is the deepest cause. The branch of a union that is of another type is the least likely to be meant.
func likeliest(e *library.ValidationError) *library.ValidationError {
	if _, ofName := e.ErrorKind.(*kind.PropertyNames); ofName {
		// The library's location is in a slice that it has since reused, and those of the causes are within the name.
		return &library.ValidationError{ErrorKind: e.ErrorKind}
	}
	rank := func(e *library.ValidationError) int {
		if _, ofType := e.ErrorKind.(*kind.Type); ofType {
			return 2 * len(e.InstanceLocation)
		}
		return 2*len(e.InstanceLocation) + 1
	}
	best := e
	for i, cause := range e.Causes {
		cause = likeliest(cause)
		if i == 0 || cmp.Or(rank(cause)-rank(best), slices.Compare(best.InstanceLocation, cause.InstanceLocation)) > 0 {
			best = cause
		}
	}
	return best
}

// uniqueItems replaces the library's, whose hash ignores nesting, so that a payload can make it quadratic.
type uniqueItems struct{}

func (uniqueItems) Validate(ctx *library.ValidatorContext, v any) {
	items, _ := v.([]any)
	seen := make(map[string]int, len(items))
	var key []byte
	for i, item := range items {
		key = appendKey(key[:0], item)
		if first, repeated := seen[string(key)]; repeated {
			ctx.AddError(&kind.UniqueItems{Duplicates: [2]int{first, i}})
			return
		}
		seen[string(key)] = i
	}
}
