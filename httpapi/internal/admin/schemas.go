package admin

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"sluice/gateway/auth"
	"sluice/gateway/catalog"
	"sluice/gateway/schema"
	"sluice/gateway/schema/lang/pulsar"
	"sluice/pulsarproto/schemas"
)

const (
	// schemasPath has no domain: a persistent topic and a non-persistent one of its name share a schema.
	schemasPath = adminPath + "/schemas/{tenant}/{namespace}/{topic}"
	// maxSchemaBodyBytes leaves room to escape the largest schema.
	maxSchemaBodyBytes = 3 * schema.MaxTextBytes
)

// schemaRoutes need the rights that the registry's API does. Clients with an
// HTTP service URL fetch their schemas here, so those routes answer without etcd.
func schemaRoutes() []route {
	type r = request
	upload := func(path string, need right, serve handler) route {
		route := fresh("POST", schemasPath+path, need, serve)
		route.maxBody = maxSchemaBodyBytes
		return route
	}
	return []route{
		local("GET", schemasPath+"/schema", onTopic(auth.Describe), (*r).getSchema),
		local("GET", schemasPath+"/schema/{version}", onTopic(auth.Describe), (*r).getSchemaVersion),
		fresh("GET", schemasPath+"/schemas", onTopic(auth.Describe), (*r).listSchemas),
		fresh("GET", schemasPath+"/metadata", onTopic(auth.Describe), (*r).getSchemaMetadata),
		upload("/schema", onTopic(auth.Write), (*r).uploadSchema),
		upload("/compatibility", onTopic(auth.Describe), (*r).testSchema),
		upload("/version", onTopic(auth.Describe), (*r).findSchema),
		fresh("DELETE", schemasPath+"/schema", onTopic(auth.Delete), (*r).deleteSchema),
	}
}

// knownSchema is the schema of the topic in the path, which need not exist, as this gateway last heard of it.
func (r *request) knownSchema(ctx context.Context) (of schemas.Topic, _ error) {
	address, err := r.address()
	if err != nil {
		return of, err
	}
	name := address.Name
	if address.Partition >= 0 { // or a topic that is named like one
		if t, _, err := r.catalog.Resolve(ctx, address); err == nil {
			name = t.Name
		} else if !errors.Is(err, catalog.ErrNotFound) {
			return of, err
		}
	}
	return schemas.Of(r.gateway.Schemas(), name), nil
}

// currentSchema is knownSchema, brought up to date.
func (r *request) currentSchema(ctx context.Context) (of schemas.Topic, err error) {
	if _, err = r.namespace(); err != nil {
		return of, err
	}
	if err = r.syncSchemas(ctx); err != nil {
		return of, err
	}
	return r.knownSchema(ctx)
}

func (r *request) syncSchemas(ctx context.Context) error {
	if err := r.gateway.Schemas().Sync(ctx); err != nil {
		return refuse(http.StatusServiceUnavailable, "the cluster's schemas cannot be read: %v", err)
	}
	return nil
}

type (
	schemaVersion struct {
		Version int64 `json:"version"`
	}
	schemaReply struct {
		Version    int64             `json:"version"`
		Type       string            `json:"type"`
		Timestamp  int64             `json:"timestamp"`
		Data       string            `json:"data"`
		Properties map[string]string `json:"properties"`
	}
)

func showSchema(s schemas.Stored, err error) (schemaReply, error) {
	if err != nil {
		return schemaReply{}, err
	}
	data, err := s.RESTData()
	if err != nil {
		return schemaReply{}, refuse(http.StatusUnprocessableEntity, "version %d: %v", s.Version, err)
	}
	return schemaReply{s.Version, s.Type.String(), s.CreatedMs, data, s.Properties}, nil
}

func (r *request) getSchema(ctx context.Context) (any, error) {
	brief, cancel := context.WithTimeout(ctx, secondLook)
	defer cancel()
	_ = r.syncSchemas(brief) // without etcd, what is in memory must do
	of, err := r.knownSchema(ctx)
	if err != nil {
		return nil, err
	}
	return showSchema(of.Latest(ctx))
}

func (r *request) getSchemaVersion(ctx context.Context) (any, error) {
	number, err := r.number("version", schemas.NoVersion) // which a client gives for a message that has none
	if err != nil {
		return nil, err
	}
	of, err := r.knownSchema(ctx)
	if err != nil {
		return nil, err
	}
	if stored, err := of.Version(ctx, number); !errors.Is(err, schema.ErrNoSchema) {
		return showSchema(stored, err)
	}
	if err := r.syncSchemas(ctx); err != nil {
		return nil, err
	}
	return showSchema(of.Version(ctx, number))
}

func (r *request) listSchemas(ctx context.Context) (any, error) {
	of, err := r.currentSchema(ctx)
	if err != nil {
		return nil, err
	}
	all := []schemaReply{}
	for _, number := range of.Numbers() {
		reply, err := showSchema(of.Version(ctx, number))
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		all = append(all, reply)
	}
	return map[string]any{"getSchemaResponses": all}, nil
}

// getSchemaMetadata leaves out where each version is in a ledger, since none is.
func (r *request) getSchemaMetadata(ctx context.Context) (any, error) {
	of, err := r.currentSchema(ctx)
	if err != nil {
		return nil, err
	}
	var index []schemaVersion
	for _, number := range of.Numbers() {
		index = append(index, schemaVersion{number})
	}
	if len(index) == 0 {
		return nil, refuse(http.StatusNotFound, "the topic has no schema")
	}
	return map[string]any{"info": index[len(index)-1], "index": index}, nil
}

// offer reads the schema in the body.
func (r *request) offer(ctx context.Context) (of schemas.Topic, o schemas.Offer, err error) {
	var body struct {
		Type       string            `json:"type"`
		Schema     string            `json:"schema"`
		Properties map[string]string `json:"properties"`
	}
	if err := decode(r.body, &body); err != nil {
		return of, o, err
	}
	if of, err = r.currentSchema(ctx); err != nil {
		return of, o, err
	}
	info, err := pulsar.FromREST(body.Type, body.Schema, body.Properties)
	if err != nil {
		return of, o, refuse(http.StatusUnprocessableEntity, "%v", err)
	}
	o, err = of.Parse(ctx, info)
	return of, o, err
}

func (r *request) uploadSchema(ctx context.Context) (any, error) {
	of, offer, err := r.offer(ctx)
	if err != nil {
		return nil, err
	}
	version, err := of.Register(ctx, offer)
	return map[string]any{"version": schemaVersion{version}}, err
}

// testSchema fails for one that is incompatible, as Pulsar does, and never says false.
func (r *request) testSchema(ctx context.Context) (any, error) {
	of, offer, err := r.offer(ctx)
	if err != nil {
		return nil, err
	}
	return map[string]any{"compatibility": true, "schemaCompatibilityStrategy": of.Strategy()}, of.CheckWriter(ctx, offer)
}

func (r *request) findSchema(ctx context.Context) (any, error) {
	of, offer, err := r.offer(ctx)
	if err != nil {
		return nil, err
	}
	version := of.Find(ctx, offer)
	return schemaVersion{version}, ctx.Err()
}

func (r *request) deleteSchema(ctx context.Context) (any, error) {
	of, err := r.currentSchema(ctx)
	if err != nil {
		return nil, err
	}
	last, err := of.Delete(ctx, r.flag("force"))
	return schemaVersion{last}, err
}
