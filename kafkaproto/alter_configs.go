package kafkaproto

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/metadata"
)

type configChange = kmsg.IncrementalAlterConfigsRequestResourceConfig

// alteration is what a request asks of one resource, all or none.
type alteration struct {
	changes      []configChange
	replace      bool // configs that it leaves out go back to their defaults
	validateOnly bool
}

// alterConfigs serves AlterConfigs, which replaces all of a resource's configs.
// Policies that Kafka has no name for stay as they are.
func (s *session) alterConfigs(ctx context.Context, req *kmsg.AlterConfigsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	resourceOf := func(r *kmsg.AlterConfigsRequestResource) configResource {
		return configResource{r.ResourceType, r.ResourceName}
	}
	errs := changeEach(req.Resources, resourceOf, func(_ int, r *kmsg.AlterConfigsRequestResource) error {
		a := alteration{replace: true, validateOnly: req.ValidateOnly}
		for _, c := range r.Configs {
			a.changes = append(a.changes, configChange{Name: c.Name, Op: kmsg.IncrementalAlterConfigOpSet, Value: c.Value})
		}
		return s.alter(ctx, kmsg.AlterConfigs, resourceOf(r), a)
	})
	resp := req.ResponseKind().(*kmsg.AlterConfigsResponse)
	for i, r := range req.Resources {
		resp.Resources = append(resp.Resources, kmsg.AlterConfigsResponseResource{
			ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: errorCode(errs[i]), ErrorMessage: errorMessage(errs[i]),
		})
	}
	return resp
}

// incrementalAlterConfigs serves IncrementalAlterConfigs, which changes only
// the configs that it names.
func (s *session) incrementalAlterConfigs(ctx context.Context, req *kmsg.IncrementalAlterConfigsRequest) kmsg.Response {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	resourceOf := func(r *kmsg.IncrementalAlterConfigsRequestResource) configResource {
		return configResource{r.ResourceType, r.ResourceName}
	}
	errs := changeEach(req.Resources, resourceOf, func(_ int, r *kmsg.IncrementalAlterConfigsRequestResource) error {
		return s.alter(ctx, kmsg.IncrementalAlterConfigs, resourceOf(r), alteration{changes: r.Configs, validateOnly: req.ValidateOnly})
	})
	resp := req.ResponseKind().(*kmsg.IncrementalAlterConfigsResponse)
	for i, r := range req.Resources {
		resp.Resources = append(resp.Resources, kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: errorCode(errs[i]), ErrorMessage: errorMessage(errs[i]),
		})
	}
	return resp
}

func (s *session) alter(ctx context.Context, key kmsg.Key, r configResource, a alteration) error {
	if err := a.check(); err != nil {
		return err
	}
	if err := s.authorizeConfigs(auth.AlterConfigs, r); err != nil {
		return err
	}
	err := s.applyAlteration(ctx, r, a)
	if !a.validateOnly {
		s.audit(key, err, "type", r.kind.String(), "name", r.name, "configs", a.summary(err == nil))
	}
	return err
}

// summary has values only if they were accepted: one that was not may be a broker's password.
func (a alteration) summary(accepted bool) string {
	var changes []string
	for _, c := range a.changes {
		change := c.Op.String() + " " + c.Name
		if accepted && c.Op != kmsg.IncrementalAlterConfigOpDelete {
			change += "=" + *c.Value
		}
		changes = append(changes, change)
	}
	return strings.Join(changes, "; ")
}

func (s *session) applyAlteration(ctx context.Context, r configResource, a alteration) error {
	switch r.kind {
	case kmsg.ConfigResourceTypeTopic:
		return s.updateTopic(ctx, r.name, a.validateOnly, func(t *catalog.Topic) error { return s.editConfigs(&t.Overrides, a.applyToTopic) })
	case kmsg.ConfigResourceTypeGroupConfig:
		return s.alterGroup(ctx, r.name, a)
	case kmsg.ConfigResourceTypeBroker:
		return s.alterBroker(ctx, r.name, a)
	default:
		return errNoConfigs
	}
}

// check refuses what is wrong whatever the resource.
func (a alteration) check() error {
	named := make(configNames)
	for _, c := range a.changes {
		switch err := named.add(c.Name); {
		case err != nil:
			return err
		case c.Op < kmsg.IncrementalAlterConfigOpSet || c.Op > kmsg.IncrementalAlterConfigOpSubtract:
			return refuse(kerr.InvalidRequest, "unknown operation %d on %.100s", c.Op, c.Name)
		case c.Value == nil && c.Op != kmsg.IncrementalAlterConfigOpDelete:
			return refuse(kerr.InvalidRequest, "config %.100s has no value", c.Name)
		}
	}
	return nil
}

// configNames is those that one resource's changes have named so far.
type configNames map[string]bool

func (n configNames) add(name string) error {
	if n[name] {
		return refuse(kerr.InvalidRequest, "config %q is named more than once", name)
	}
	n[name] = true
	return nil
}

func (a alteration) applyToTopic(p *metadata.Policies) error {
	if a.replace {
		for i := range settings {
			settings[i].unset(p)
		}
	}
	for _, c := range a.changes {
		s, err := findSetting(c.Name)
		if err == nil {
			err = s.change(p, c)
		}
		if err != nil && c.Op != kmsg.IncrementalAlterConfigOpDelete { // what is unknown was never set
			return err
		}
	}
	return nil
}

// maxListBytes keeps the merging of lists cheap. The catalog stores no longer value.
const maxListBytes = 4096

func (s *setting) change(p *metadata.Policies, c configChange) error {
	switch {
	case c.Op == kmsg.IncrementalAlterConfigOpDelete:
		s.unset(p)
		return nil
	case c.Op == kmsg.IncrementalAlterConfigOpSet:
		return s.set(p, *c.Value)
	case s.kind != kmsg.ConfigTypeList:
		return refuse(kerr.InvalidConfig, "%s is not a list, to append to or subtract from", c.Name)
	case len(*c.Value) > maxListBytes:
		return refuse(kerr.InvalidConfig, "%s is longer than %d bytes", c.Name, maxListBytes)
	}
	current, set := s.get(p)
	if !set {
		current = s.fallback
	}
	items := splitList(current)
	for _, item := range splitList(*c.Value) {
		if c.Op == kmsg.IncrementalAlterConfigOpSubtract {
			items = slices.DeleteFunc(items, func(other string) bool { return other == item })
		} else if !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return s.set(p, strings.Join(items, ","))
}
