package catalog

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"sluice/metadata"
	"sluice/metadata/metadatatest"
)

func TestGroupSettingsAreSharedBoundedAndGoWithTheirNamespace(t *testing.T) {
	t.Parallel()
	ctx, store := t.Context(), metadatatest.New(t)
	c, other := open(t, store), open(t, store)
	c.limits.groups = 2
	ns := metadata.Namespace{Tenant: "public", Name: "other"}
	succeed(t, c.CreateNamespace(ctx, metadata.NamespaceRecord{Name: ns}))
	set := func(g metadata.GroupName) error {
		return c.UpdateGroupSettings(ctx, g, func(values map[string]string) error { values["a"] = "1"; return nil })
	}
	const odd = "with/slash\xff"
	here, there := metadata.GroupName{Namespace: Default(), Name: odd}, metadata.GroupName{Namespace: ns, Name: odd}
	succeed(t, set(there))
	succeed(t, other.Sync(ctx))
	if other.GroupSettings(there)["a"] != "1" || other.GroupSettings(here) != nil || !slices.Equal(other.GroupsWithSettings(ns), []string{odd}) {
		t.Fatalf("another gateway has %v", other.groups)
	}
	if err := set(metadata.GroupName{Namespace: ns, Name: strings.Repeat("n", maxGroupBytes)}); !errors.Is(err, ErrInvalidPolicy) {
		t.Errorf("a long name: %v", err)
	}
	succeed(t, set(here))
	succeed(t, set(here))
	if err := set(metadata.GroupName{Namespace: ns, Name: "third"}); !errors.Is(err, ErrLimit) {
		t.Errorf("over the limit: %v", err)
	}

	succeed(t, c.DeleteNamespace(ctx, ns))
	if err := set(there); !errors.Is(err, ErrNoNamespace) || c.GroupSettings(here) == nil {
		t.Errorf("after the namespace has gone: %v, %v", err, c.groups)
	}
	succeed(t, c.UpdateGroupSettings(ctx, here, func(values map[string]string) error { clear(values); return nil }))
	if left := open(t, store).groups; len(left) != 0 {
		t.Errorf("etcd still has %v", left)
	}

	// An older build deletes a namespace without its groups' settings.
	c.apply([]metadata.CatalogChange{{Group: &metadata.GroupSettings{Name: there, Values: map[string]string{"a": "1"}, Modified: 1}}})
	succeed(t, c.CreateNamespace(ctx, metadata.NamespaceRecord{Name: ns}))
	if c.GroupSettings(there) != nil || c.GroupsWithSettings(ns) != nil {
		t.Error("a new namespace has the settings of the old one")
	}
}
