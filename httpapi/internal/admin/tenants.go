package admin

import (
	"context"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/metadata"
)

func (r *request) listTenants(context.Context) (any, error) {
	names := []string{}
	for _, t := range r.catalog.Tenants() {
		if r.allows(auth.Describe, auth.Tenant(t.Name)) {
			names = append(names, t.Name)
		}
	}
	return names, nil
}

func (r *request) listNamespaces(context.Context) (any, error) {
	t, err := r.tenant()
	names := []string{}
	for _, ns := range r.catalog.Namespaces(t.Name) {
		names = append(names, ns.String())
	}
	return names, err
}

func (r *request) getTenant(context.Context) (any, error) {
	t, err := r.tenant()
	if len(t.AllowedClusters) == 0 {
		t.AllowedClusters = []string{r.gateway.Cluster().Name}
	}
	return map[string][]string{"adminRoles": list(t.AdminRoles), "allowedClusters": t.AllowedClusters}, err
}

func (r *request) createTenant(ctx context.Context) (any, error) {
	return nil, r.writeTenant(ctx, r.catalog.CreateTenant)
}

func (r *request) updateTenant(ctx context.Context) (any, error) {
	return nil, r.writeTenant(ctx, r.catalog.UpdateTenant)
}

func (r *request) writeTenant(ctx context.Context, write func(context.Context, metadata.Tenant) error) error {
	t := metadata.Tenant{Name: r.path["tenant"]}
	if err := (fields{"adminRoles": &t.AdminRoles, "allowedClusters": &t.AllowedClusters}).decode(r.body); err != nil {
		return err
	}
	if err := r.checkAllowedClusters(ctx, t.AllowedClusters); err != nil {
		return err
	}
	return write(ctx, t)
}

func (r *request) deleteTenant(ctx context.Context) (any, error) {
	if r.path["tenant"] == catalog.Default().Tenant {
		return nil, catalog.ErrReserved // now, while its other namespaces are whole
	}
	if r.flag("force") {
		for _, ns := range r.catalog.Namespaces(r.path["tenant"]) {
			if err := r.destroyNamespace(ctx, ns); err != nil {
				return nil, err
			}
		}
	}
	return nil, r.catalog.DeleteTenant(ctx, r.path["tenant"])
}
