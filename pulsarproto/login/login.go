// Package login is what a gateway and a proxy share of how a Pulsar client gets
// in: the check of its credentials, and the addresses of gateways behind a proxy.
package login

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"sluice/gateway/auth"
	"sluice/internal/accept"
	"sluice/internal/id"
	"sluice/pulsarproto/wire"
)

// MaxFrameBytes bounds a frame from a client that has not logged in.
const MaxFrameBytes = auth.MaxTokenBytes + 4<<10

// TokenMethod is the one method whose credential can be refreshed.
const TokenMethod = "token"

// Check returns the principal that a Connect proves. A proxy's word stands for the
// credentials, and without authentication they are not read. An error is
// auth.ErrUnauthenticated or auth.ErrUnavailable, and may be told to the client.
func Check(ctx context.Context, a *auth.Authority, from accept.Origin, cmd *wire.Connect) (*auth.Principal, error) {
	switch method := cmd.AuthMethodName; {
	case !a.Enforced():
	case cmd.OriginalPrincipal != "" || cmd.OriginalAuthData != "":
		// Ignoring them would give each client of Apache Pulsar's proxy that proxy's own rights.
		return nil, refuse("a client may not speak for an original principal; use sluice proxy")
	case from.Proxy != nil && len(from.Proxy.Principal) > 0:
	case method == TokenMethod:
		return a.Token(ctx, cmd.AuthData, from.Remote.Addr())
	case method == "basic":
		name, password, _ := strings.Cut(cmd.AuthData, ":")
		return a.Password(ctx, name, password, from.Remote.Addr())
	case method == "tls" && from.Certificate == nil:
		return nil, refuse("the method tls needs a client certificate, on a TLS listener that has a client CA")
	case method != "tls" && method != "none" && method != "":
		return nil, refuse("the method is none of token, basic, tls and none")
	}
	return a.Admit(from)
}

// Refresh returns the principal that takes the place of p, by the answer to a challenge.
func Refresh(ctx context.Context, a *auth.Authority, p *auth.Principal, cmd *wire.AuthResponse) (*auth.Principal, error) {
	next, err := a.Token(ctx, cmd.Response.AuthData, p.Host)
	if err == nil && !p.Same(next) {
		return nil, refuse("the new token is another principal's; connect again")
	}
	return next, err
}

func refuse(why string) error { return fmt.Errorf("%w: %s", auth.ErrUnauthenticated, why) }

// No name under .invalid resolves, so a client cannot dial one by mistake.
const logicalPrefix, logicalSuffix = "gateway-", ".invalid:6650"

// LogicalAddr is the host:port by which the clients of a proxy know a gateway.
func LogicalAddr(node id.Node) string {
	return fmt.Sprintf("%s%d%s", logicalPrefix, node, logicalSuffix)
}

// NodeOf returns the gateway that has a LogicalAddr, as in a Connect's ProxyToBrokerURL.
func NodeOf(addr string) (id.Node, bool) {
	n, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimPrefix(addr, logicalPrefix), logicalSuffix), 10, 32)
	return id.Node(n), err == nil && n >= 0 && LogicalAddr(id.Node(n)) == addr
}
