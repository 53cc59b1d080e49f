package migrate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"sluice/gateway/schema"
	"sluice/geo/migrate/source"
	"sluice/metadata"
)

// maxReferences bounds what is fetched for the sake of one version.
const maxReferences = 256

// sweep makes a store's schemas, or some of them, like a registry's. It may run beside others.
type sweep struct {
	from *source.Schemas
	to   *schema.Store
	ns   metadata.Namespace
	run  int64
	// thorough reads every version, and not only the last of each subject and those that are not here.
	thorough bool

	mu       sync.Mutex // guards the rest
	found    outcome
	subjects []PlannedSubject
	highest  schema.ID
}

// final reports whether an error is about one schema, and would come again.
func final(err error) bool {
	return slices.ContainsFunc([]error{
		source.ErrRefused, schema.ErrInvalid, schema.ErrInvalidSubject, schema.ErrInvalidConfig, schema.ErrNotPermitted, schema.ErrLimit,
	}, func(kind error) bool { return errors.Is(err, kind) })
}

// report keeps an error that is final, and returns any other.
func (s *sweep) report(about string, err error) error {
	if !final(err) {
		return err
	}
	remedy := "records that carry its id cannot be decoded here; mend or delete it at the source"
	switch {
	case errors.Is(err, schema.ErrNotPermitted):
		remedy = "records that carry its id would be misread here; delete ours permanently, or migrate into another namespace"
	case errors.Is(err, source.ErrRefused):
		remedy = "let the registry's login read it"
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.found.apart.add(true, about, err.Error(), remedy)
	return nil
}

func (s *sweep) leave(about, reason, remedy string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.found.left.add(false, about, reason, remedy)
}

func (s *sweep) name(subject string) schema.Name {
	return schema.Name{Namespace: s.ns, Subject: subject}
}

func (s *sweep) all(ctx context.Context) error {
	subjects, err := s.from.Subjects(ctx)
	if err != nil {
		return err
	}
	listed := setOf(subjects)
	for _, subject := range s.to.Subjects(s.ns, false) {
		if !listed[subject] && s.hasCopies(subject) {
			subjects = append(subjects, subject)
		}
	}
	if err := s.config(ctx, ""); err != nil {
		return err
	}
	return s.some(ctx, subjects)
}

func (s *sweep) hasCopies(subject string) bool {
	return slices.ContainsFunc(s.to.Subject(s.name(subject)).Versions, func(v schema.Version) bool { return v.Run == s.run })
}

// some goes on past a subject that fails, so that it holds up no other.
func (s *sweep) some(ctx context.Context, subjects []string) error {
	var all errgroup.Group
	all.SetLimit(source.RegistryLanes)
	for _, subject := range subjects {
		all.Go(func() error {
			return s.report("subject "+subject, s.subject(ctx, subject))
		})
	}
	return all.Wait()
}

func (s *sweep) subject(ctx context.Context, subject string) error {
	if err := cmp.Or(ctx.Err(), schema.CheckSubject(subject)); err != nil {
		return err
	}
	if strings.HasPrefix(subject, ":.") {
		s.leave("subject "+subject, "it is in a context, whose ids are its own", "import it into a namespace of its own, with `sluice schemas register --id`")
		return nil
	}
	numbers, err := s.from.Versions(ctx, subject, true)
	if err != nil {
		return err
	}
	live, err := s.from.Versions(ctx, subject, false)
	if err != nil {
		return err
	}
	numbers, isLive := slices.Compact(slices.Sorted(slices.Values(append(numbers, live...)))), setOf(live)
	// A permanent deletion frees numbers, but not without changing the id of the last version.
	here, trusted := s.to.Subject(s.name(subject)), false
	for _, number := range slices.Backward(numbers) {
		have, found := here.Version(number)
		if trusted && found && have.Run == s.run && (!have.Deleted || !isLive[number]) {
			continue
		}
		id, err := s.version(ctx, subject, number, isLive[number], map[schema.Reference]bool{})
		if err := s.report(fmt.Sprintf("subject %s, version %d, id %d", subject, number, id), err); err != nil {
			return err
		}
		trusted = !s.thorough && found && have.ID == id
	}
	for _, v := range s.to.Subject(s.name(subject)).Live() {
		if v.Run != s.run || isLive[v.Number] {
			continue
		}
		// A list may be cut short or out of date, so only the registry's word on the version itself counts.
		if _, err = s.from.Version(ctx, subject, v.Number, false); errors.Is(err, source.ErrAbsent) {
			err = s.to.Retire(ctx, s.name(subject), s.run, v.Number)
		}
		if err != nil {
			return err
		}
	}
	if len(numbers) == 0 {
		return nil
	}
	if err := s.config(ctx, subject); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subjects, s.found.count = append(s.subjects, PlannedSubject{subject, len(live), len(numbers) - len(live)}), s.found.count+len(numbers)
	return nil
}

// version copies one, after what it refers to. met has the references that have been seen to.
func (s *sweep) version(ctx context.Context, subject string, number int32, live bool, met map[schema.Reference]bool) (schema.ID, error) {
	there, err := s.from.Version(ctx, subject, number, true)
	if errors.Is(err, source.ErrAbsent) && !live { // it has gone since, or the registry does not show what is deleted
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	s.mu.Lock()
	s.highest = max(s.highest, there.ID)
	s.mu.Unlock()
	for _, r := range there.References {
		key := schema.Reference{Subject: r.Subject, Version: r.Version}
		if have, found := s.to.Subject(s.name(r.Subject)).Version(r.Version); met[key] || found && have.Run == s.run {
			continue
		}
		if met[key] = true; len(met) > maxReferences || r.Version <= 0 || schema.CheckSubject(r.Subject) != nil {
			return there.ID, fmt.Errorf("%w: it has over %d references, or one that names no version", schema.ErrInvalid, maxReferences)
		}
		if _, err = s.from.Version(ctx, r.Subject, r.Version, false); err == nil || errors.Is(err, source.ErrAbsent) {
			_, err = s.version(ctx, r.Subject, r.Version, err == nil, met)
		}
		if err != nil {
			return there.ID, fmt.Errorf("its reference to version %d of %s: %w", r.Version, r.Subject, err)
		}
	}
	if filled(there.Rules) || filled(there.Metadata) {
		s.leave("subject "+subject, "its schemas are copied without their rules and metadata", "clients that rely on them, as for encrypted fields, must keep using the source's registry")
	}
	// The deletion of one that is live here is for the caller to confirm.
	have, found := s.to.Subject(s.name(subject)).Version(number)
	v := schema.Version{Number: number, ID: there.ID, Deleted: !live && (!found || have.Deleted || have.ID != there.ID), Run: s.run}
	return there.ID, s.to.Copy(ctx, s.name(subject), v, schema.Definition{Kind: there.Kind, Text: there.Text, References: there.References})
}

func filled(object map[string]json.RawMessage) bool {
	for _, value := range object {
		if !slices.Contains([]string{"null", "{}", "[]"}, string(value)) {
			return true
		}
	}
	return false
}

// config copies a subject's settings or, with none, the registry's.
func (s *sweep) config(ctx context.Context, subject string) error {
	about, have := "the settings of subject "+subject, s.to.Subject(s.name(subject)).Config
	there, err := s.from.Config(ctx, subject)
	if subject == "" {
		// The namespace's level is also Pulsar's, so it is left unset where that means the same to Kafka's clients.
		if about, have = "the registry's settings", s.to.NamespaceConfig(s.ns); have.Level == "" && there.Level == schema.Backward {
			there.Level = ""
		}
		if have.Normalize == nil && there.Normalize != nil && !*there.Normalize {
			there.Normalize = nil
		}
	}
	if there.Alias != "" || there.Group != "" {
		s.leave(about, "Sluice has no aliases and no compatibility groups", "name the subject itself, and choose a level that holds for all its versions")
	}
	same := have.Level == there.Level && (have.Normalize == nil) == (there.Normalize == nil) && (have.Normalize == nil || *have.Normalize == *there.Normalize)
	if err == nil && !same && (subject == "" || s.hasCopies(subject)) {
		err = s.to.CopyConfig(ctx, s.name(subject), s.run, schema.Config{Level: there.Level, Normalize: there.Normalize})
	}
	if !final(err) {
		return err
	}
	s.leave(about, err.Error(), "set the compatibility level here with `sluice schemas level`")
	return nil
}
