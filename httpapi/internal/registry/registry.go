// Package registry serves the REST API of Confluent's schema registry, which Kafka's
// serializers use, over the gateway's schema store.
//
// At its roots it serves the caller's home namespace, and under Base any other.
//
// Invariants:
//  1. Every route names the right that it needs, and no handler runs without it.
//  2. A listing, an id and a reference show only what the caller may see.
//  3. What a serializer asks of a schema that exists is answered while etcd is down.
//  4. Nothing is said to be the latest, or absent, without asking etcd.
//  5. A field or a parameter that would be ignored is refused by name, unless it is empty.
//  6. No type or level that only Pulsar has is shown to a client that did not ask for those.
//  7. Every change is audited, and its schema never is.
package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"sluice/gateway"
	"sluice/gateway/auth"
	"sluice/gateway/schema"
	"sluice/httpapi/internal/login"
	"sluice/internal/turns"
)

const (
	contentType = "application/vnd.schemaregistry.v1+json"

	// maxBodyBytes leaves room for JSON's escapes, and for references.
	maxBodyBytes = 4 * schema.MaxTextBytes
	// A body over smallBodyBytes is held only by a request that has a turn.
	smallBodyBytes = 64 << 10

	// requestTimeout leaves time to say so before the server's own limit on a reply.
	requestTimeout = 25 * time.Second
)

// Config configures a Handler.
type Config struct {
	// Gateway returns nil while there is none to ask.
	Gateway func() *gateway.Gateway
	Logger  *slog.Logger
}

// Handler serves everything under Roots.
type Handler struct {
	cfg     Config
	routes  []route
	origins *http.CrossOriginProtection
	uploads *turns.Turns
	// cutOff is when etcd last failed to answer, and nil if it has answered since.
	cutOff atomic.Pointer[time.Time]
}

// New makes a handler.
func New(cfg Config) *Handler {
	return &Handler{cfg: cfg, routes: routes(), origins: http.NewCrossOriginProtection(), uploads: turns.New(8, 32)}
}

// A handler returns one of these, or a value to send as JSON.
type (
	text string
	// array is written as it is made, since it may be far larger than what is stored.
	array iter.Seq[any]
)

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	reply, err := h.serve(w, r)
	if err != nil {
		code := codeOf(err)
		if code == codeStore && r.Context().Err() == nil {
			h.cfg.Logger.Warn("a request to the schema registry failed", "method", r.Method, "path", r.URL.EscapedPath(), "err", err)
		}
		if code == codeUnauthenticated {
			login.Challenge(w.Header())
		}
		writeError(w, code, messageOf(err))
		return
	}
	w.Header().Set("Content-Type", contentType)
	// A write fails only if the client has gone.
	switch reply := reply.(type) {
	case text:
		_, _ = io.WriteString(w, string(reply))
	case array:
		_ = writeArray(w, reply)
	default:
		_ = json.NewEncoder(w).Encode(reply)
	}
}

func writeArray(w io.Writer, items array) error {
	_, _ = io.WriteString(w, "[")
	separator := ""
	for item := range items {
		encoded, _ := json.Marshal(item) // it is plain data
		if _, err := fmt.Fprintf(w, "%s%s", separator, encoded); err != nil {
			return err
		}
		separator = ","
	}
	_, err := io.WriteString(w, "]\n")
	return err
}

func (h *Handler) serve(w http.ResponseWriter, hr *http.Request) (any, error) {
	if err := h.origins.Check(hr); err != nil {
		return nil, refuse(codeDenied, "%v", err)
	}
	g := h.cfg.Gateway()
	if g == nil {
		return nil, refuse(codeUnavailable, "this node is starting, is stopping, or lacks the gateway role")
	}
	principal, err := login.PrincipalOf(hr, g.Auth())
	if err != nil {
		return nil, err
	}
	r := &request{handler: h, catalog: g.Catalog(), store: g.Schemas(), auth: g.Auth(), principal: principal}
	route, err := r.parse(hr)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(hr.Context(), requestTimeout)
	defer cancel()
	if hr.ContentLength < 0 || hr.ContentLength > smallBodyBytes {
		done, err := h.uploads.Take(ctx, principal.Home.Tenant)
		if err != nil {
			return nil, err
		}
		defer done()
	}
	if r.body, err = io.ReadAll(http.MaxBytesReader(w, hr.Body, maxBodyBytes)); err != nil {
		return nil, bodyError(err)
	}
	reply, err := r.answer(ctx, route)
	if (r.missed(err) || errors.Is(err, schema.ErrNotPermitted)) && r.store.Fetch(ctx, r.name, r.id) {
		reply, err = r.try(ctx, route)
	}
	r.audit(hr, err)
	return reply, err
}

// audit cuts short what the caller wrote, so that a few requests cannot push the rest out of the log.
func (r *request) audit(hr *http.Request, err error) {
	if d, refused := errors.AsType[*denial](err); refused {
		_ = r.auth.Authorize(r.principal, d.op, d.on) // which records it as a refusal, and those are rationed
		return
	}
	if !r.changing || errors.Is(err, auth.ErrDenied) {
		return
	}
	if err != nil {
		err = fmt.Errorf("%.512s", err.Error())
	}
	details := append([]any{"namespace", r.name.Namespace.String()}, r.audited...)
	r.auth.Audit(r.principal, fmt.Sprintf("%.2048s", hr.Method+" "+hr.URL.EscapedPath()), err, details...)
}

// change notes that the request is about to try one. details are pairs as for slog.
func (r *request) change(details ...any) { r.changing, r.audited = true, details }
