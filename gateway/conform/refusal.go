package conform

import (
	"fmt"
	"strings"

	"sluice/gateway/record"
)

const (
	// maxFaults is as many bad records as are looked for in a batch.
	maxFaults = 16
	// maxFaultBytes bounds a fault's text, which may quote the record.
	maxFaultBytes = 512
)

// reason labels the metric of refusals.
type reason string

const (
	mismatch   reason = "mismatch"
	unknown    reason = "unknown-schema"
	unnamed    reason = "no-schema"
	unreadable reason = "unreadable"
)

type flaw struct {
	reason reason
	text   string
}

func flawf(r reason, format string, args ...any) *flaw { return &flaw{r, fmt.Sprintf(format, args...)} }

// RefusalError is a batch that does not match its topic's schema. It is a record.ErrInvalid.
type RefusalError struct {
	// Faults are those of its first bad records, in order. There is at least one.
	Faults []Fault
}

// Fault is what is wrong with one record.
type Fault struct {
	Index int32 // in its batch
	Text  string

	reason reason
}

func (r *RefusalError) add(index int32, why *flaw) {
	text := fmt.Sprintf("record %d of the batch: %s", index, why.text)
	r.Faults = append(r.Faults, Fault{index, strings.Clone(strings.ToValidUTF8(text[:min(len(text), maxFaultBytes)], "?")), why.reason})
}

func (r *RefusalError) Error() string { return "the topic's schema refuses " + r.Faults[0].Text }
func (r *RefusalError) Unwrap() error { return record.ErrInvalid }
