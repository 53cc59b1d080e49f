package registry

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"sluice/gateway/schema"
)

const defaultLevel = schema.Backward

// config is the reply about a subject's settings, or the namespace's.
type config struct {
	Level     schema.Level `json:"compatibilityLevel"`
	Normalize *bool        `json:"normalize,omitempty"`
}

// configChange has another name for the level.
type configChange struct {
	Level     schema.Level `json:"compatibility,omitempty"`
	Normalize *bool        `json:"normalize,omitempty"`
}

type mode struct {
	Mode schema.Mode `json:"mode"`
}

// own is what is set on the subject in the path, or else on the namespace.
func (r *request) own() schema.Config {
	if r.name.Subject == "" {
		return r.store.NamespaceConfig(r.name.Namespace)
	}
	return r.store.Subject(r.name).Config
}

// unset reports whether c is a subject's, and has none of what /config shows.
func (r *request) unset(c schema.Config) bool {
	return r.name.Subject != "" && c.Level == "" && c.Normalize == nil
}

func (r *request) configOf(own schema.Config) config {
	inherited := r.store.NamespaceConfig(r.name.Namespace)
	c := config{cmp.Or(own.Level, inherited.Level, defaultLevel), cmp.Or(own.Normalize, inherited.Normalize)}
	if c.Level == schema.Frozen && !r.flag("pulsar") { // clients fail on a level that they do not know
		c.Level = schema.FullTransitive
	}
	return c
}

func (r *request) getConfig(context.Context) (any, error) {
	own := r.own()
	if r.unset(own) && !r.flag("defaultToGlobal") {
		return nil, refuse(codeNoConfig, "subject %s has no compatibility level of its own", r.name.Subject)
	}
	return r.configOf(own), nil
}

func (r *request) setConfig(ctx context.Context) (any, error) {
	var change configChange
	var asRead schema.Level
	if err := (fields{"compatibility": &change.Level, "compatibilityLevel": &asRead, "normalize": &change.Normalize}).decode(r.body); err != nil {
		return nil, err
	}
	change.Level = schema.Level(strings.ToUpper(string(cmp.Or(change.Level, asRead))))
	if change == (configChange{}) || change.Level != "" && !slices.Contains(schema.Levels(), change.Level) {
		return nil, refuse(codeInvalidLevel, "Invalid compatibility level %.64q: it must be one of %v", change.Level, schema.Levels())
	}
	if r.change("compatibility", change.Level); change.Normalize != nil {
		r.change("compatibility", change.Level, "normalize", *change.Normalize)
	}
	return change, r.store.Configure(ctx, r.name, func(c *schema.Config) error {
		c.Level, c.Normalize = cmp.Or(change.Level, c.Level), cmp.Or(change.Normalize, c.Normalize)
		return r.checkWritable()
	})
}

func (r *request) deleteConfig(ctx context.Context) (any, error) {
	var old config
	r.change()
	err := r.store.Configure(ctx, r.name, func(c *schema.Config) error {
		if r.unset(*c) {
			return refuse(codeNoSubject, "subject %s has no compatibility level of its own", r.name.Subject)
		}
		old, c.Level, c.Normalize = r.configOf(*c), "", nil
		return r.checkWritable()
	})
	return old, err
}

func (r *request) checkWritable() error {
	if m := r.store.Applied(r.name).Mode; m == schema.ReadOnly || m == schema.ReadOnlyOverride {
		return refuse(codeNotPermitted, "%s is in %s mode", r.scope(), m)
	}
	return nil
}

func (r *request) scope() string {
	if r.name.Subject == "" {
		return "namespace " + r.name.Namespace.String()
	}
	return "subject " + r.name.Subject
}

func (r *request) getMode(context.Context) (any, error) {
	own := r.own().Mode
	switch {
	case r.name.Subject == "" || r.flag("defaultToGlobal"):
		return mode{r.store.Applied(r.name).Mode}, nil
	case own == "":
		return nil, refuse(codeNoMode, "subject %s has no mode of its own", r.name.Subject)
	}
	return mode{own}, nil
}

func (r *request) setMode(ctx context.Context) (any, error) {
	var m mode
	if err := (fields{"mode": &m.Mode}).decode(r.body); err != nil {
		return nil, err
	}
	if m.Mode = schema.Mode(strings.ToUpper(string(m.Mode))); m.Mode == "" {
		return nil, refuse(codeInvalidMode, "the field mode is empty")
	}
	r.change("mode", string(m.Mode[:min(len(m.Mode), 64)]), "force", r.flag("force"))
	err := r.store.Configure(ctx, r.name, func(c *schema.Config) error {
		if m.Mode == schema.Import && !r.flag("force") && r.store.Applied(r.name).Mode != schema.Import && r.hasSchemas() {
			return refuse(codeNotPermitted, "%s has schemas, so it goes into %s mode only with force", r.scope(), schema.Import)
		}
		c.Mode = m.Mode
		return nil
	})
	if errors.Is(err, schema.ErrInvalidConfig) {
		err = refuse(codeInvalidMode, "%v", err)
	}
	return m, err
}

func (r *request) hasSchemas() bool {
	if r.name.Subject == "" {
		return len(r.store.Subjects(r.name.Namespace, false)) > 0
	}
	_, live := r.store.Subject(r.name).Latest()
	return live
}

func (r *request) deleteMode(ctx context.Context) (any, error) {
	var old mode
	r.change()
	err := r.store.Configure(ctx, r.name, func(c *schema.Config) error {
		if c.Mode == "" && r.name.Subject != "" {
			return refuse(codeNoSubject, "subject %s has no mode of its own", r.name.Subject)
		}
		old.Mode, c.Mode = cmp.Or(c.Mode, schema.ReadWrite), ""
		return nil
	})
	return old, err
}
