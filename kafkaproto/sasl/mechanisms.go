package sasl

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"sluice/gateway/auth"
)

const (
	plainName  = "PLAIN"
	bearerName = "OAUTHBEARER"
	// invalidToken is the challenge that answers a bad token. Clients look for it in the refusal too.
	invalidToken = `{"status":"invalid_token"}`

	anotherUser = "the client asks to act as another user"
)

// mechanism answers each of a client's messages. Its last answer comes with the principal.
type mechanism interface {
	Step(ctx context.Context, message []byte) (reply []byte, p *auth.Principal, err error)
}

// failed is what is left of a mechanism after an error, so that there is no second guess.
type failed struct{ err error }

func (f failed) Step(context.Context, []byte) ([]byte, *auth.Principal, error) {
	return nil, nil, f.err
}

// plain is RFC 4616: "[name] NUL name NUL password".
type plain struct {
	authority *auth.Authority
	host      netip.Addr
}

func (m *plain) Step(ctx context.Context, message []byte) ([]byte, *auth.Principal, error) {
	parts := strings.SplitN(string(message), "\x00", 4)
	switch {
	case len(parts) != 3 || parts[1] == "" || parts[2] == "":
		return nil, nil, m.authority.RefuseLogin(auth.ByPassword, "", m.host, "the PLAIN message lacks a name or a password")
	case parts[0] != "" && parts[0] != parts[1]:
		return nil, nil, m.authority.RefuseLogin(auth.ByPassword, "", m.host, anotherUser)
	}
	p, err := m.authority.Password(ctx, parts[1], parts[2], m.host)
	return nil, p, err
}

// bearer is RFC 7628. A bad token is answered with a challenge, and the login fails
// when the client has acknowledged that.
type bearer struct {
	authority *auth.Authority
	host      netip.Addr
	refusal   error
}

func (m *bearer) Step(ctx context.Context, message []byte) ([]byte, *auth.Principal, error) {
	if m.refusal != nil {
		return nil, nil, m.refusal
	}
	name, token, ok := parseBearer(string(message))
	if !ok {
		return nil, nil, m.authority.RefuseLogin(auth.ByToken, "", m.host, "the OAUTHBEARER message is not as RFC 7628 has it")
	}
	p, err := m.authority.Token(ctx, token, m.host)
	switch {
	case errors.Is(err, auth.ErrUnauthenticated):
		m.refusal = fmt.Errorf("%w %s", err, invalidToken)
		return []byte(invalidToken), nil, nil
	case err == nil && name != "" && name != p.Name:
		return nil, nil, m.authority.RefuseLogin(auth.ByToken, p.Name, m.host, anotherUser)
	}
	return nil, p, err
}

// parseBearer reads "n,[a=name],^Aauth=Bearer token^A[key=value^A...]^A". Other keys are ignored.
func parseBearer(message string) (name, token string, ok bool) {
	const separator = "\x01"
	header, pairs, _ := strings.Cut(message, ","+separator)
	binding, name, hasName := strings.Cut(header, ",")
	pairs, ended := strings.CutSuffix(pairs, separator+separator)
	if !hasName || !ended || binding != "n" && binding != "y" || name != "" && !strings.HasPrefix(name, "a=") {
		return "", "", false
	}
	for pair := range strings.SplitSeq(pairs, separator) {
		key, value, isPair := strings.Cut(pair, "=")
		if !isPair || key == "auth" && token != "" {
			return "", "", false
		}
		if scheme, rest, _ := strings.Cut(value, " "); key == "auth" && strings.EqualFold(scheme, "Bearer") {
			token = strings.TrimLeft(rest, " ")
		}
	}
	return strings.NewReplacer("=2C", ",", "=3D", "=").Replace(strings.TrimPrefix(name, "a=")), token, token != ""
}
