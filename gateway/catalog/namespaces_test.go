package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"sluice/metadata"
	"sluice/metadata/metadatatest"
)

func refused(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

func TestTenantsAndNamespacesHoldWhatIsInThem(t *testing.T) {
	ctx, store := t.Context(), metadatatest.New(t)
	c, other := open(t, store), open(t, store)
	ns := metadata.Namespace{Tenant: "acme", Name: "logs"}
	refused(t, c.CreateNamespace(ctx, metadata.NamespaceRecord{Name: ns}), ErrNoTenant)
	refused(t, c.UpdateTenant(ctx, metadata.Tenant{Name: "acme"}), ErrNoTenant)
	refused(t, c.CreateTenant(ctx, metadata.Tenant{Name: "a/b"}), ErrInvalidName)
	succeed(t, c.CreateTenant(ctx, metadata.Tenant{Name: "acme"}))
	refused(t, other.CreateTenant(ctx, metadata.Tenant{Name: "acme"}), ErrExists)
	succeed(t, other.UpdateTenant(ctx, metadata.Tenant{Name: "acme", AdminRoles: []string{"ops"}}))
	if all := other.Tenants(); len(all) != 2 || !slices.Equal(all[0].AdminRoles, []string{"ops"}) ||
		!slices.Equal(all[1].AllowedClusters, []string{store.Cluster().Name}) {
		t.Errorf("the tenants are %+v", all)
	}

	succeed(t, c.CreateNamespace(ctx, metadata.NamespaceRecord{Name: ns}))
	refused(t, other.CreateNamespace(ctx, metadata.NamespaceRecord{Name: ns}), ErrExists)
	if got := other.Namespaces("acme"); !slices.Equal(got, []metadata.Namespace{ns}) {
		t.Errorf("the namespaces are %v", got)
	}
	topic, err := c.Make(ctx, Spec{Name: metadata.TopicName{Namespace: ns, Name: "a", Volatile: true}})
	succeed(t, err)
	refused(t, other.DeleteNamespace(ctx, ns), ErrNotEmpty)
	refused(t, other.DeleteTenant(ctx, "acme"), ErrNotEmpty)
	refused(t, c.DeleteNamespace(ctx, Default()), ErrReserved)

	_, err = c.Delete(ctx, topic.Name)
	succeed(t, err)
	succeed(t, other.DeleteNamespace(ctx, ns))
	refused(t, c.DeleteNamespace(ctx, ns), ErrNoNamespace)
	succeed(t, c.DeleteTenant(ctx, "acme"))
	if _, ok := c.Tenant("acme"); ok || len(c.All()) > 0 {
		t.Errorf("left %v and %v", c.Tenants(), c.All())
	}
}

func TestNamespacePoliciesReachTopicsAndOutliveARestart(t *testing.T) {
	ctx, store := t.Context(), metadatatest.New(t)
	c := open(t, store)
	create(t, c, named("a"), metadata.Policies{Deduplicate: new(false), MaxUnackedPerConsumer: new(int64(0))})
	quota := metadata.BacklogQuota{Limit: 5, Action: metadata.BacklogEvict}
	set := func(p metadata.Policies) error {
		return c.UpdateNamespace(ctx, Default(), func(r *metadata.NamespaceRecord) error { r.Policies = p; return nil })
	}
	succeed(t, set(metadata.Policies{
		MessageTTLMs: new(int64(2000)), Deduplicate: new(true), AutoCreateSubscriptions: new(false),
		MaxUnackedPerSubscription: new(int64(9)), BacklogBytes: &quota, BacklogAgeMs: &quota,
	}))
	for _, bad := range []metadata.Policies{
		{MessageTTLMs: new(int64(-1))},
		{BacklogBytes: &metadata.BacklogQuota{Action: "drop"}},
		{AutoCreate: &metadata.AutoCreate{Partitions: -1}},
	} {
		refused(t, set(bad), ErrInvalidPolicy)
	}
	want := DefaultPolicy()
	want.MessageTTL, want.AutoCreateSubscriptions, want.BacklogBytes, want.BacklogAgeMs = 2*time.Second, false, quota, quota
	want.MaxUnackedPerConsumer, want.MaxUnackedPerSubscription = 0, 9
	for _, view := range []*Catalog{c, open(t, store)} {
		if got := view.Get(named("a")).Policy; got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestRacingEditsOfANamespaceLoseNothing(t *testing.T) {
	store := metadatatest.New(t)
	views := []*Catalog{open(t, store), open(t, store)}
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			err := views[i%2].UpdateNamespace(t.Context(), Default(), func(r *metadata.NamespaceRecord) error {
				r.Properties[fmt.Sprint(i)] = "set"
				return nil
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if r, _ := open(t, store).Namespace(Default()); len(r.Properties) != 8 {
		t.Errorf("got %v", r.Properties)
	}
}

func TestEverythingInTheCatalogIsBounded(t *testing.T) {
	ctx, c := t.Context(), open(t, metadatatest.New(t))
	c.limits = limits{tenants: 1, namespaces: 1, topics: 9, partitions: 3}
	refused(t, c.CreateTenant(ctx, metadata.Tenant{Name: "a"}), ErrLimit)
	refused(t, c.CreateNamespace(ctx, metadata.NamespaceRecord{Name: metadata.Namespace{Tenant: "public", Name: "a"}}), ErrLimit)
	refused(t, c.UpdateTenant(ctx, metadata.Tenant{Name: "public", AdminRoles: make([]string, maxListed+1)}), ErrInvalidPolicy)
	try := func(spec Spec) error { _, err := c.Make(ctx, spec); return err }
	grow := func() error {
		_, err := c.Update(ctx, named("a"), func(t *Topic) error { t.Partitions++; return nil })
		return err
	}
	refused(t, try(Spec{Name: named("a"), Properties: map[string]string{"k": strings.Repeat("v", maxListedBytes)}}), ErrInvalidPolicy)
	succeed(t, try(Spec{Name: named("a"), Partitions: 2}))
	refused(t, try(Spec{Name: named("b"), Partitions: 2}), ErrLimit)
	succeed(t, grow())
	refused(t, grow(), ErrLimit)
	_, err := c.Delete(ctx, named("a"))
	succeed(t, err)
	succeed(t, try(Spec{Name: named("b"), Partitions: 3}))
}

func TestWhatATopicCannotBecome(t *testing.T) {
	ctx, c := t.Context(), open(t, metadatatest.New(t))
	update := func(name string, edit func(*Topic)) error {
		_, err := c.Update(ctx, named(name), func(t *Topic) error { edit(t); return nil })
		return err
	}
	_, err := c.Make(ctx, Spec{Name: named("plain")})
	succeed(t, err)
	refused(t, update("plain", func(t *Topic) { t.Partitions, t.Unpartitioned = 2, false }), ErrInvalidPartitions)
	refused(t, update("plain", func(t *Topic) { t.Overrides.AutoCreate = &metadata.AutoCreate{} }), ErrInvalidPolicy)

	create(t, c, named("ended"), metadata.Policies{})
	succeed(t, update("ended", func(t *Topic) { t.Mode = metadata.WriteTerminated }))
	refused(t, update("ended", func(t *Topic) { t.Mode = metadata.WriteLocal }), ErrInvalidPolicy)
	refused(t, update("ended", func(t *Topic) { t.Partitions++ }), ErrInvalidPartitions)
	succeed(t, update("ended", func(t *Topic) { t.Properties["owner"] = "ops" }))
	if got := c.Get(named("ended")); got.Properties["owner"] != "ops" || got.Mode != metadata.WriteTerminated || got.CreatedMs == 0 {
		t.Errorf("got %+v", got)
	}
}

func TestOneTenantCannotTakeAllTheNamespacesOrGroups(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), open(t, metadatatest.New(t))
	c.cfg.ShareOut, c.limits.namespaces, c.limits.groups = true, 8, 8
	add := func(tenant, name string) error {
		return c.CreateNamespace(ctx, metadata.NamespaceRecord{Name: metadata.Namespace{Tenant: tenant, Name: name}})
	}
	set := func(tenant, name string) error {
		group := metadata.GroupName{Namespace: metadata.Namespace{Tenant: tenant, Name: "a"}, Name: name}
		return c.UpdateGroupSettings(ctx, group, func(values map[string]string) error { values["a"] = "1"; return nil })
	}
	for _, name := range strings.Fields("a b c d e") { // beside the default one
		succeed(t, add("public", name))
		succeed(t, set("public", name))
	}
	succeed(t, set("public", "f"))
	refused(t, add("public", "f"), ErrLimit)
	refused(t, set("public", "g"), ErrLimit)
	succeed(t, c.CreateTenant(ctx, metadata.Tenant{Name: "other"}))
	succeed(t, add("other", "a"))
	succeed(t, set("other", "a"))
}
