package lang

import (
	"errors"
	"fmt"
	"strings"
)

// TooComplex is the Rule of a pair of schemas that could not be compared within the bounds.
const TooComplex = "TOO_COMPLEX_TO_COMPARE"

// Path joins names for a Conflict's Field. It leaves out the middle of a long path, and the end of a long name.
func Path(names []string) string {
	const ends = 8
	if len(names) > 2*ends {
		return Path(names[:ends]) + "..." + Path(names[len(names)-ends:])
	}
	short := make([]string, len(names))
	for i, name := range names {
		short[i] = fmt.Sprintf("%.256s", name)
	}
	return strings.Join(short, ".")
}

// Mismatch is an error for Check, about the field that some names lead to.
func Mismatch(names []string, reason string) error {
	if len(names) == 0 {
		return errors.New(reason)
	}
	return fmt.Errorf("field %s: %s", Path(names), reason)
}
