package migrate

import (
	"context"
	"fmt"

	"sluice/geo/migrate/source"
	"sluice/metadata"
)

// maxOnlyHere bounds the topics that a warning names.
const maxOnlyHere = 16

// Expect is called before a client creates a topic. If the source has one of that name that is to
// be copied, Expect makes the copy, so that the client finds it and does not take its place.
func (s *Service) Expect(ctx context.Context, name metadata.TopicName) error {
	l := s.link(name.Namespace)
	if l == nil || s.catalog().Get(name) != nil {
		return nil
	}
	chosen, err := newSelector(l.migration().Patterns...)
	if err != nil || !chosen.matches(name.Name) {
		return err
	}
	there, found := l.layout.Load().Topics[name.Name]
	if l.reached.Load() {
		if layout, err := l.askLayout(ctx, name.Name); err == nil {
			there, found = layout.Topics[name.Name]
		}
	}
	if !found {
		return nil
	}
	return l.followTopics(ctx, &source.Layout{Topics: map[string]source.Topic{name.Name: there}})
}

// onlyHere warns of the topics that were made here during the migration, and would have been copied if made at the source.
func (l *link) onlyHere(pattern string) (warnings []string) {
	m := l.migration()
	copied, err := newSelector(m.Patterns...)
	asked, failure := newSelector(pattern)
	if err != nil || failure != nil {
		return nil
	}
	for _, here := range l.catalog().List(l.ns) {
		name := here.Name.Name
		if here.CreatedMs < m.StartedMs || here.Mode != metadata.WriteLocal || !copied.matches(name) || !asked.matches(name) {
			continue
		}
		t := l.topic(name)
		replaced := t.Phase == returned && t.here == nil
		if t.Phase != "" && !replaced {
			continue
		}
		if len(warnings) == maxOnlyHere {
			return append(warnings, "more topics were made here than are listed")
		}
		why := "the source does not have it, and a rollback leaves it here"
		if replaced {
			why = "the one that was rolled back has been deleted, and what clients write to this one does not reach the source; point them there"
		}
		warnings = append(warnings, fmt.Sprintf("topic %s was made here: %s", name, why))
	}
	return warnings
}
