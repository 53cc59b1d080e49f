package admin

import (
	"context"
	"net/http"

	"sluice/compute/export"
	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/metadata"
)

func exportRoutes() []route {
	type r = request
	path := ours(topicPath) + "/export"
	return []route{
		fresh("GET", ours(namespacePath)+"/exports", inNamespace, (*r).listExports),
		fresh("GET", path, onTopic(auth.Describe), onExport((*export.Service).Status)),
		fresh("PUT", path, toExport, (*r).enableExport),
		fresh("DELETE", path, onTopic(auth.AlterConfigs), onExport(func(s *export.Service, ctx context.Context, t *catalog.Topic) (any, error) {
			return nil, s.Disable(ctx, t)
		})),
		fresh("POST", path+"/flush", onTopic(auth.Read), onExport((*export.Service).Flush)),
		fresh("GET", path+"/table", onTopic(auth.Read), onExport((*export.Service).Table)),
	}
}

// toExport needs Read too, for an export copies the records.
func toExport(ctx context.Context, r *request) []demand {
	return append(onTopic(auth.AlterConfigs)(ctx, r), onTopic(auth.Read)(ctx, r)...)
}

func (r *request) exportService() (*export.Service, error) {
	if r.exports != nil {
		if s := r.exports(); s != nil {
			return s, nil
		}
	}
	return nil, refuse(http.StatusServiceUnavailable, "this node runs no exports")
}

func onExport[T any](call func(*export.Service, context.Context, *catalog.Topic) (T, error)) handler {
	return func(r *request, ctx context.Context) (any, error) {
		s, err := r.topic(ctx)
		if err != nil {
			return nil, err
		}
		service, err := r.exportService()
		if err != nil {
			return nil, err
		}
		return call(service, ctx, s.Topic)
	}
}

func (r *request) enableExport(ctx context.Context) (any, error) {
	var o export.Options
	err := fields{"url": &o.URL, "newTable": &o.NewTable, "commitIntervalMillis": &o.CommitIntervalMillis, "fileBytes": &o.FileBytes}.decode(r.body)
	if err == nil && o.URL != "" { // it is written with the gateway's own credentials
		err = r.require(ctx, superuser)
	}
	if err != nil {
		return nil, err
	}
	return onExport(func(s *export.Service, ctx context.Context, t *catalog.Topic) (export.Status, error) {
		status, err := s.Enable(ctx, t, o)
		if err == nil {
			r.audited = []any{"location", status.Location}
		}
		return status, err
	})(r, ctx)
}

func (r *request) listExports(ctx context.Context) (any, error) {
	ns, err := r.namespace()
	if err != nil {
		return nil, err
	}
	service, err := r.exportService()
	if err != nil {
		return nil, err
	}
	return service.List(ctx, ns.Name, func(name metadata.TopicName) bool { return r.allows(auth.Describe, auth.Topic(name)) })
}
