package catalog

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"sluice/metadata"
)

// GroupSettings returns what has been set on a group. It must not be modified.
func (c *Catalog) GroupSettings(name metadata.GroupName) map[string]string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.valuesLocked(c.groups[name])
}

// valuesLocked ignores what an earlier namespace of the same name left behind.
func (c *Catalog) valuesLocked(g metadata.GroupSettings) map[string]string {
	if owner, ok := c.namespaces[g.Name.Namespace]; !ok || g.Modified < owner.Created {
		return nil
	}
	return g.Values
}

// GroupsWithSettings returns their names, in order.
func (c *Catalog) GroupsWithSettings(ns metadata.Namespace) []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var names []string
	for name, g := range c.groups {
		if name.Namespace == ns && c.valuesLocked(g) != nil {
			names = append(names, name.Name)
		}
	}
	slices.Sort(names)
	return names
}

// UpdateGroupSettings changes a group's settings, whose meaning is the caller's
// to check. edit is used as Update uses its own.
func (c *Catalog) UpdateGroupSettings(ctx context.Context, name metadata.GroupName, edit func(map[string]string) error) error {
	return c.changeNamespace(ctx, name.Namespace, func(owner metadata.NamespaceRecord) error {
		g, err := c.editedGroup(name, edit)
		if err != nil {
			return err
		}
		return c.cfg.Store.PutGroupSettings(ctx, owner, g)
	})
}

// ValidateGroupSettings returns the refusal that UpdateGroupSettings would, judging by the local view.
func (c *Catalog) ValidateGroupSettings(name metadata.GroupName, edit func(map[string]string) error) error {
	_, err := c.editedGroup(name, edit)
	return err
}

func (c *Catalog) editedGroup(name metadata.GroupName, edit func(map[string]string) error) (metadata.GroupSettings, error) {
	values := map[string]string{}
	c.mu.RLock()
	g, exists := c.groups[name]
	maps.Copy(values, c.valuesLocked(g))
	full := !exists && len(c.groups) >= c.limits.groups
	greedy := !exists && c.cfg.ShareOut &&
		!hasShare(c.groups, c.limits.groups, func(other metadata.GroupName) bool { return other.Namespace.Tenant == name.Namespace.Tenant })
	c.mu.RUnlock()

	g.Name, g.Values = name, values
	if err := edit(values); err != nil || len(values) == 0 {
		return g, err
	}
	size := len(name.Name)
	for setting, value := range values {
		size += len(setting) + len(value)
	}
	switch {
	case size > maxGroupBytes:
		return g, fmt.Errorf("%w: a group's name and settings take %d bytes, and the limit is %d", ErrInvalidPolicy, size, maxGroupBytes)
	case full:
		return g, fmt.Errorf("%w of %d groups with settings", ErrLimit, c.limits.groups)
	case greedy:
		return g, fmt.Errorf("%w for tenant %s, which has its share of %d groups with settings", ErrLimit, name.Namespace.Tenant, c.limits.groups)
	}
	return g, nil
}
