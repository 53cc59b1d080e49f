package admin

import (
	"context"

	"sluice/gateway/auth"
	"sluice/metadata"
)

// propertyRoutes are for one of a namespace's properties at a time.
func propertyRoutes() []route {
	type r = request
	const path = namespacePath + "/property/{key}"
	return []route{
		fresh("GET", path, onNamespace(auth.DescribeConfigs), (*r).getNamespaceProperty),
		fresh("PUT", path+"/{value}", onNamespace(auth.AlterConfigs), (*r).setNamespaceProperty),
		fresh("DELETE", path, onNamespace(auth.AlterConfigs), (*r).removeNamespaceProperty),
	}
}

func (r *request) getNamespaceProperty(context.Context) (any, error) {
	ns, err := r.namespace()
	if value, ok := ns.Properties[r.path["key"]]; ok {
		return text(value), err
	}
	return nil, err
}

func (r *request) setNamespaceProperty(ctx context.Context) (any, error) {
	return nil, r.catalog.UpdateNamespace(ctx, r.namespaceName(), func(ns *metadata.NamespaceRecord) error {
		ns.Properties[r.path["key"]] = r.path["value"]
		return nil
	})
}

// removeNamespaceProperty answers with the value that it had.
func (r *request) removeNamespaceProperty(ctx context.Context) (any, error) {
	var old any
	err := r.catalog.UpdateNamespace(ctx, r.namespaceName(), func(ns *metadata.NamespaceRecord) error {
		if value, ok := ns.Properties[r.path["key"]]; ok {
			old = text(value)
		}
		delete(ns.Properties, r.path["key"])
		return nil
	})
	return old, err
}
