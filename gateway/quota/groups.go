package quota

import (
	"cmp"
	"context"
	"fmt"

	"sluice/gateway/catalog"
	"sluice/metadata"
)

const maxResourceGroups = 10_000

// ResourceGroup is rates that the namespaces which name it share, across the cluster.
type ResourceGroup struct {
	In  metadata.Rate `json:"in,omitzero"`
	Out metadata.Rate `json:"out,omitzero"`
}

// ResourceGroups returns their names, in order.
func (q *Quotas) ResourceGroups() (names []string) {
	for _, item := range q.groups.List("") {
		names = append(names, item.Key)
	}
	return names
}

// ResourceGroup returns the one of that name, or ErrNotFound.
func (q *Quotas) ResourceGroup(name string) (ResourceGroup, error) {
	item, ok := q.groups.Get(name)
	if !ok {
		return ResourceGroup{}, fmt.Errorf("%w: %.256s", ErrNotFound, name)
	}
	return item.Value, nil
}

func (q *Quotas) groupRate(name string, d Direction) metadata.Rate {
	item, _ := q.groups.Get(name) // one that is gone limits nothing
	return d.of(item.Value.In, item.Value.Out)
}

// EditResourceGroup makes or changes one. edit is called again if another change gets in first.
func (q *Quotas) EditResourceGroup(ctx context.Context, name string, edit func(g *ResourceGroup, exists bool) error) error {
	if catalog.CheckKafkaName(name) != nil {
		return fmt.Errorf("%w for a resource group: use up to 249 letters, digits, '.', '_' and '-'", catalog.ErrInvalidName)
	}
	return q.groups.Edit(ctx, name, func(old *ResourceGroup) (*ResourceGroup, error) {
		g := *cmp.Or(old, &ResourceGroup{})
		if err := edit(&g, old != nil); err != nil {
			return nil, err
		}
		if old == nil && q.groups.Len() >= maxResourceGroups {
			return nil, fmt.Errorf("%w of %d resource groups", catalog.ErrLimit, maxResourceGroups)
		}
		return &g, cmp.Or(catalog.CheckRate(g.In), catalog.CheckRate(g.Out))
	})
}

// DeleteResourceGroup deletes one that no namespace names.
func (q *Quotas) DeleteResourceGroup(ctx context.Context, name string) error {
	if err := q.catalog.Sync(ctx); err != nil {
		return err
	}
	return q.groups.Edit(ctx, name, func(*ResourceGroup) (*ResourceGroup, error) {
		if ns, ok := q.catalog.InResourceGroup(name); ok {
			return nil, fmt.Errorf("%w by namespace %s", ErrInUse, ns)
		}
		_, err := q.ResourceGroup(name)
		return nil, err
	})
}
