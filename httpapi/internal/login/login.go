// Package login says who sent an HTTP request, and by which way it came.
package login

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"strings"

	"sluice/gateway/auth"
	"sluice/internal/accept"
)

type (
	originKey    struct{}
	principalKey struct{}
)

// WithOrigin is for the context of a connection, or of a request.
func WithOrigin(ctx context.Context, from accept.Origin) context.Context {
	return context.WithValue(ctx, originKey{}, from)
}

// OriginOf takes a request with no origin for one that came by itself to the plain listener.
func OriginOf(r *http.Request) accept.Origin {
	from, ok := r.Context().Value(originKey{}).(accept.Origin)
	if !ok {
		from.Remote, _ = netip.ParseAddrPort(r.RemoteAddr) // the zero one matches no rule's host
	}
	return from
}

// WithPrincipal spares a request a second check of its credentials.
func WithPrincipal(ctx context.Context, p *auth.Principal) context.Context {
	return context.WithValue(ctx, principalKey{}, p)
}

// PrincipalOf checks a request's credentials. What it says in Authorization comes before
// its connection's certificate, and a wrong one is never taken for none.
func PrincipalOf(r *http.Request, a *auth.Authority) (*auth.Principal, error) {
	if p, ok := r.Context().Value(principalKey{}).(*auth.Principal); ok {
		return p, nil
	}
	from, said := OriginOf(r), r.Header.Get("Authorization")
	if said == "" || !a.Enforced() {
		return a.Admit(from)
	}
	if name, password, ok := r.BasicAuth(); ok {
		return a.Password(r.Context(), name, password, from.Remote.Addr())
	}
	if scheme, token, _ := strings.Cut(said, " "); strings.EqualFold(scheme, "Bearer") {
		return a.Token(r.Context(), strings.TrimSpace(token), from.Remote.Addr())
	}
	return nil, fmt.Errorf("%w: the Authorization header holds neither Basic nor Bearer credentials", auth.ErrUnauthenticated)
}

// Challenge adds to a 401 the ways to log in.
func Challenge(h http.Header) {
	h.Add("WWW-Authenticate", `Basic realm="sluice", charset="UTF-8"`)
	h.Add("WWW-Authenticate", `Bearer realm="sluice"`)
}
