package schema

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sluice/gateway/schema/lang"
)

// Incompatibility is why a schema may not follow a version. It is an ErrIncompatible.
type Incompatibility struct { //nolint:errname // it is also a verdict that callers ask for
	Subject string
	Level   Level
	Version int32
	// Reasons each name the field and the rule.
	Reasons []string
}

func (e *Incompatibility) Error() string {
	return fmt.Sprintf("%v: subject %s is %s, and against version %d: %s", ErrIncompatible, e.Subject, e.Level, e.Version, strings.Join(e.Reasons, "; "))
}

func (e *Incompatibility) Unwrap() error { return ErrIncompatible }

// Check holds a definition against each of some versions of a subject, in the
// directions of a level. It returns an *Incompatibility for the latest that it fails.
func (s *Store) Check(ctx context.Context, name Name, d Definition, level Level, versions []Version) error {
	c, err := s.prepare(ctx, name, d, false)
	if err != nil {
		return err
	}
	return s.check(ctx, name, c, level, versions)
}

func (s *Store) check(ctx context.Context, name Name, c candidate, level Level, versions []Version) error {
	if level == None {
		return nil
	}
	same := s.idsOf(name.Namespace, c.Definition)
	for _, v := range slices.Backward(versions) {
		if slices.Contains(same, v.ID) {
			continue
		}
		if ctx.Err() != nil {
			return fmt.Errorf("checking against version %d of subject %s: %w", v.Number, name.Subject, context.Cause(ctx))
		}
		reasons, err := s.conflicts(ctx, name, c, level, v)
		if err != nil {
			return fmt.Errorf("version %d of subject %s: %w", v.Number, name.Subject, err)
		}
		if len(reasons) > 0 {
			return &Incompatibility{Subject: name.Subject, Level: level, Version: v.Number, Reasons: reasons}
		}
	}
	return nil
}

func (s *Store) conflicts(ctx context.Context, name Name, c candidate, level Level, v Version) (reasons []string, err error) {
	old, err := s.Definition(name.Namespace, v.ID)
	switch {
	case err != nil:
		return nil, err
	case level == Frozen:
		return []string{"the level allows no other schema"}, nil
	case old.Kind != c.Kind:
		return []string{lang.Conflict{Rule: "SCHEMA_TYPE_CHANGED", Detail: fmt.Sprintf("it was %s, and would be %s", old.Kind, c.Kind)}.String()}, nil
	}
	parsed, err := s.Parsed(ctx, name.Namespace, v.ID)
	if err != nil {
		return nil, err
	}
	done, err := s.Turn(ctx, name.Namespace)
	if err != nil {
		return nil, err
	}
	defer done()
	if level.backward() {
		for _, conflict := range c.parsed.Reads(parsed) {
			reasons = append(reasons, "the new schema cannot read old data: "+conflict.String())
		}
	}
	if level.forward() {
		for _, conflict := range parsed.Reads(c.parsed) {
			reasons = append(reasons, "the old schema cannot read new data: "+conflict.String())
		}
	}
	return reasons, nil
}
