// Package sasl is the server's side of a Kafka client's login, without the I/O:
//
//	SaslHandshake v1, then SaslAuthenticate until the mechanism is done, or
//	SaslHandshake v0, then tokens in frames of their own: | size i32 | token |
//
// A client may log in again on the same connection, as the same principal (KIP-368).
//
// Each method of Login returns a reply, an error, or both. The caller sends the
// reply if there is one, and then closes the connection if there is an error.
// No error quotes a credential.
package sasl

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/auth"
)

const (
	// MaxFrameBytes bounds the frames of a client that has yet to log in.
	MaxFrameBytes = auth.MaxTokenBytes + 4<<10
	// failureDelay slows down guessing, and clients that retry at once. It is Kafka's default.
	failureDelay = 100 * time.Millisecond
	// maxLifetime is the most that a client is told: Java's overflows on a far expiry.
	maxLifetime = 7 * 24 * time.Hour
)

// ErrOutOfTurn is for a request that has no place where it came in a login.
var ErrOutOfTurn = fmt.Errorf("%w: a request came out of turn", auth.ErrUnauthenticated)

// Login is the logins of one connection. It is for one goroutine at a time.
type Login struct {
	authority *auth.Authority
	host      netip.Addr
	principal *auth.Principal

	// Set between a handshake and the end of its login.
	mechanism mechanism
	raw       bool
}

// NewLogin is for a client at host, of an authority that is Enforced.
func NewLogin(authority *auth.Authority, host netip.Addr) *Login {
	return &Login{authority: authority, host: host}
}

// Principal is the one that last logged in, or was assumed. It is nil at first.
func (l *Login) Principal() *auth.Principal { return l.principal }

// Assume takes p as logged in by other means, so that only the same principal can log in after it.
func (l *Login) Assume(p *auth.Principal) { l.principal = p }

// Begun reports whether a login is under way. Nothing else may be served until it ends.
func (l *Login) Begun() bool { return l.mechanism != nil }

// Raw reports whether the client's next frame is for Token, and not a request.
func (l *Login) Raw() bool { return l.Begun() && l.raw }

// Handshake begins a login.
func (l *Login) Handshake(req *kmsg.SASLHandshakeRequest) (*kmsg.SASLHandshakeResponse, error) {
	resp := req.ResponseKind().(*kmsg.SASLHandshakeResponse)
	if l.Begun() {
		resp.ErrorCode = kerr.IllegalSaslState.Code
		return resp, fmt.Errorf("%w: a second SaslHandshake", ErrOutOfTurn)
	}
	resp.SupportedMechanisms = []string{plainName, string(auth.SCRAMSHA256), string(auth.SCRAMSHA512), bearerName}
	switch req.Mechanism {
	case plainName:
		l.mechanism = &plain{l.authority, l.host}
	case string(auth.SCRAMSHA256), string(auth.SCRAMSHA512):
		l.mechanism = l.authority.SCRAM(auth.Mechanism(req.Mechanism), l.host)
	case bearerName:
		l.mechanism = &bearer{authority: l.authority, host: l.host}
	default:
		resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		return resp, l.authority.RefuseLogin("", "", l.host, fmt.Sprintf("the SASL mechanism %.20q is not supported", req.Mechanism))
	}
	l.raw = req.Version == 0
	return resp, nil
}

// Authenticate takes a login one step further. A credential that cannot be checked
// now gets no reply: clients retry after a closed connection, and not after a refusal.
func (l *Login) Authenticate(ctx context.Context, req *kmsg.SASLAuthenticateRequest) (*kmsg.SASLAuthenticateResponse, error) {
	resp := req.ResponseKind().(*kmsg.SASLAuthenticateResponse)
	reply, err := l.Token(ctx, req.SASLAuthBytes)
	resp.SASLAuthBytes = append([]byte{}, reply...)
	switch {
	case errors.Is(err, ErrOutOfTurn):
		resp.ErrorCode, resp.ErrorMessage = kerr.IllegalSaslState.Code, new(err.Error())
	case errors.Is(err, auth.ErrUnauthenticated):
		resp.ErrorCode, resp.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new(err.Error())
	case err != nil:
		return nil, err
	case !l.Begun() && !l.principal.Expires.IsZero():
		resp.SessionLifetimeMillis = max(1, min(time.Until(l.principal.Expires), maxLifetime).Milliseconds())
	}
	return resp, err
}

// Token is Authenticate for a client that is Raw. The reply, which may be empty, is
// sent whenever there is no error.
func (l *Login) Token(ctx context.Context, token []byte) ([]byte, error) {
	if !l.Begun() {
		return nil, fmt.Errorf("%w: SaslAuthenticate with no SaslHandshake before it", ErrOutOfTurn)
	}
	reply, p, err := l.mechanism.Step(ctx, token)
	if err == nil && p != nil && l.principal != nil && !l.principal.Same(p) {
		err = l.authority.RefuseLogin(p.Method, p.Name, l.host, "a connection cannot change its principal")
	}
	if err != nil {
		l.mechanism = failed{err}
		select {
		case <-time.After(failureDelay):
		case <-ctx.Done():
		}
		return nil, err
	}
	if p != nil {
		l.principal, l.mechanism = p, nil
	}
	return reply, nil
}
