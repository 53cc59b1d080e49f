package admin

import (
	"cmp"
	"context"
	"errors"

	"sluice/gateway/auth"
	"sluice/gateway/quota"
	"sluice/metadata"
)

func resourceGroupRoutes() []route {
	type r = request
	const groups, member = adminPath + "/resourcegroups", namespacePath + "/resourcegroup"
	return []route{
		fresh("GET", groups, superuser, (*r).listResourceGroups),
		fresh("GET", groups+"/{group}", superuser, (*r).getResourceGroup),
		fresh("PUT", groups+"/{group}", superuser, (*r).putResourceGroup),
		fresh("DELETE", groups+"/{group}", superuser, (*r).deleteResourceGroup),
		fresh("GET", member, onNamespace(auth.DescribeConfigs), (*r).getMembership),
		fresh("POST", member+"/{group}", superuser, (*r).setMembership),
		fresh("DELETE", member, superuser, (*r).setMembership),
	}
}

func (r *request) listResourceGroups(ctx context.Context) (any, error) {
	err := r.gateway.Quotas().Sync(ctx)
	return list(r.gateway.Quotas().ResourceGroups()), err
}

func (r *request) resourceGroup(ctx context.Context, name string) (quota.ResourceGroup, error) {
	if err := r.gateway.Quotas().Sync(ctx); err != nil {
		return quota.ResourceGroup{}, err
	}
	return r.gateway.Quotas().ResourceGroup(name)
}

func ratesByName(g *quota.ResourceGroup) map[string]*int64 {
	return map[string]*int64{
		"publishRateInMsgs": &g.In.Messages, "publishRateInBytes": &g.In.Bytes,
		"dispatchRateInMsgs": &g.Out.Messages, "dispatchRateInBytes": &g.Out.Bytes,
	}
}

func (r *request) getResourceGroup(ctx context.Context) (any, error) {
	g, err := r.resourceGroup(ctx, r.path["group"])
	shown := map[string]int64{}
	for name, rate := range ratesByName(&g) {
		shown[name] = cmp.Or(*rate, -1)
	}
	return shown, err
}

// putResourceGroup makes one or, as in Pulsar, changes the rates that the body has.
func (r *request) putResourceGroup(ctx context.Context) (any, error) {
	return nil, r.gateway.Quotas().EditResourceGroup(ctx, r.path["group"], func(g *quota.ResourceGroup, _ bool) error {
		f := fields{}
		for name, rate := range ratesByName(g) {
			f[name] = func(data []byte) error {
				n := integer(*rate)
				err := decode(data, &n)
				*rate = limitOf(n)
				return err
			}
		}
		if err := f.decode(r.body); err != nil {
			return err
		}
		return checkMessages(integer(max(g.In.Messages, g.Out.Messages)))
	})
}

func (r *request) deleteResourceGroup(ctx context.Context) (any, error) {
	return nil, r.gateway.Quotas().DeleteResourceGroup(ctx, r.path["group"])
}

func (r *request) getMembership(context.Context) (any, error) {
	ns, err := r.namespace()
	if name := ns.Policies.ResourceGroup; name != nil {
		return text(*name), err
	}
	return nil, err
}

// setMembership puts the namespace in the group in the path, or else in none.
func (r *request) setMembership(ctx context.Context) (any, error) {
	return nil, r.editNamespacePolicies(ctx, func(p *metadata.Policies) error {
		old := *p
		if p.ResourceGroup = nil; r.path["group"] != "" {
			p.ResourceGroup = new(r.path["group"])
		}
		return r.checkResourceGroup(ctx, old, *p)
	})
}

// checkResourceGroup leaves it to a superuser to have a namespace draw on what others share.
func (r *request) checkResourceGroup(ctx context.Context, old, next metadata.Policies) error {
	if !changed(old.ResourceGroup, next.ResourceGroup) {
		return nil
	}
	if err := r.require(ctx, superuser); err != nil {
		return err
	}
	_, err := r.resourceGroup(ctx, *next.ResourceGroup)
	if errors.Is(err, quota.ErrNotFound) {
		return invalid("%v", err)
	}
	return err
}
